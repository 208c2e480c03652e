"""The bash that installs verl and passes paths to it."""

import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import needs
from support.lab import executable

from .sourced import bash, output

FILES = ["frameworks/verl/common", "frameworks/verl/install"]


@pytest.mark.slow
@given(st.lists(st.sampled_from([*" '\"\\,=:[]{}$&#a\n", "${", "训练", "${a}"])).map(lambda x: "/" + "".join(x)))
@example("/a\n")
@example("/a\\'b\\${c}\\")
def test_a_path_reaches_verl_unchanged(path):
    needs.modules("hydra")
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    word = output(FILES, 'printf %s key="$(hydra::text "$1")"', path)
    assert OmegaConf.create({"key": OverridesParser.create().parse_override(word).value()}).key == path


def test_a_missing_verl_is_installed_once(tmp_path):
    def install(python):
        executable(tmp_path / "bin/python3", python)
        env = {"PATH": f"{tmp_path}/bin:{os.defpath}", "SLURM_JOB_ID": "1"}
        return bash(FILES, 'sr_workdir=$1; verl::install_if_missing 0.9.1; echo "${PYTHONPATH-}"', tmp_path, env=env)

    target = tmp_path / "cache/verl-0.9.1"
    assert install("exit 0").stdout == "\n"
    offline = install("exit 1")
    assert offline.returncode == 1 and f"pip install --no-deps --target {target} verl==0.9.1" in offline.stderr
    assert install('[[ $2 == pip ]] && mkdir -p "${@: -2:1}/verl"').stdout == f"{target}\n"
    assert os.listdir(target) == ["verl"]
    assert install("exit 1").stdout == f"{target}\n"
