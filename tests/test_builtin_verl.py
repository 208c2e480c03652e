"""Parts of verl's runtime that need no cluster."""

import os
import re
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import needs
from support.lab import executable, slurmrun

from slurmrun.home import TEMPLATES


def bash(code, *arguments, **options):
    sources = "".join(
        f'source "$0/{name}.sh"; ' for name in ("runtime/common", "frameworks/verl/common", "frameworks/verl/install")
    )
    return subprocess.run(["bash", "-c", sources + code, TEMPLATES, *arguments], capture_output=True, **options)


@given(st.lists(st.sampled_from([*" '\"\\,=:[]{}$&#a\n", "${", "训练", "${a}"])).map(lambda x: "/" + "".join(x)))
@example("/a\\'b\\${c}\\")
def test_a_path_reaches_verl_unchanged(path):
    needs.modules("hydra")
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    word = bash('printf %s key="$(hydra::text "$1")"', path).stdout.decode()
    assert OmegaConf.create({"key": OverridesParser.create().parse_override(word).value()}).key == path


@pytest.mark.parametrize(
    ("options", "installs"),
    [((), True), (("--set", "image=/images/verl.sqsh"), True), (("--accelerator", "ascend"), False)],
)
def test_verl_is_brought_to_an_nvidia_image_whatever_its_name(options, installs):
    script = slurmrun("render", "--recipe", "qwen3-8b", *options).stdout
    assert script.count("verl::install_if_missing 0.9.1") == (2 if installs else 0)


def test_the_release_that_the_recipe_names_is_the_one_installed():
    script = slurmrun("render", "--recipe", "qwen3-8b", "--set", "framework_version=v0.8.0").stdout
    assert script.count("verl::install_if_missing 0.8.0") == 2 and "install_if_missing 0.9.1" not in script


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("actor.use_torch_compile=true", "True"),
        ("actor.fsdp_config.use_torch_compile=true", "True"),
        ("ref.x=1", "False"),
    ],
)
def test_fsdp_gets_the_switches_that_verl_would_not_pass_on(setting, expected):
    options = ("--recipe", "qwen3-8b", "--accelerator", "ascend", "--set", f"args.actor_rollout_ref.{setting}")
    found = re.findall(
        r"actor\.fsdp_config\.use_torch_compile=(\w+)", slurmrun("render", *options).stdout.split("job::record()")[0]
    )
    assert found == [expected]


@pytest.mark.parametrize(
    ("setting", "is_checked"),
    [("save_freq=10", True), ("save_freq=-1", False), ("val_only=true", False), ("val_only=false", True)],
)
def test_a_checkpoint_is_required_only_of_training_that_saves(setting, is_checked):
    script = slurmrun("render", "--recipe", "qwen3-8b", "--set", f"args.trainer.{setting}").stdout
    assert ("\n    verl::check_trained\n" in script) == is_checked


def test_a_missing_verl_is_installed_once(tmp_path):
    def install(python):
        executable(tmp_path / "bin/python3", python)
        env = {"PATH": f"{tmp_path}/bin:{os.defpath}", "sr_workdir": str(tmp_path), "SLURM_JOB_ID": "1"}
        return bash('verl::install_if_missing 0.9.1; echo "$PYTHONPATH"', env=env, text=True)

    target = tmp_path / "cache/verl-0.9.1"
    assert install("exit 0").stdout == "\n"
    offline = install("exit 1")
    assert offline.returncode == 1 and f"pip install --no-deps --target {target} verl==0.9.1" in offline.stderr
    assert install('[[ $2 == pip ]] && mkdir -p "${@: -2:1}/verl"').stdout == f"{target}\n"
    assert os.listdir(target) == ["verl"]
    assert install("exit 1").stdout == f"{target}\n"
