"""`setup`, `host_setup` and `command` behave as the same lines would in a plain batch script."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs

LMOD = Path("/usr/share/lmod/lmod/init/bash")
both_keys = pytest.mark.parametrize("key", ["setup", "host_setup"])


def run_with(lab, key, lines, command, **options):
    if key == "host_setup":
        lab.configure(host_setup=lines)
    return lab.run(command, **options, **({"setup": lines} if key == "setup" else {}))


@both_keys
def test_conda_is_activated(lab, key):
    conda = Path(os.environ.get("SLURMRUN_TEST_CONDA", "/no/conda"))
    if not (conda / "bin/activate").exists():
        needs.missing("conda, in the folder that SLURMRUN_TEST_CONDA names")
    run = run_with(lab, key, [f"source {conda}/bin/activate"], "echo $CONDA_PREFIX; command -v python")
    assert lab.logs(run).split() == [str(conda), f"{conda}/bin/python"]


@both_keys
def test_a_venv_and_an_lmod_module_are_activated(lab, key):
    if not LMOD.exists():
        needs.missing("Lmod")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.shared / "venv"], check=True)
    (lab.shared / "modules/tool").mkdir(parents=True)
    (lab.shared / "modules/tool/1.0.lua").write_text('setenv("TOOL_HOME", "/opt/tool")')
    lines = [f"source {LMOD}\nmodule use {lab.shared}/modules", "module load tool", f". {lab.shared}/venv/bin/activate"]
    run = run_with(lab, key, lines, "echo $TOOL_HOME; command -v python")
    assert lab.logs(run).split() == ["/opt/tool", f"{lab.shared}/venv/bin/python"]


@both_keys
def test_a_sourced_file_has_no_arguments_keeps_what_it_declares_and_may_have_failing_commands(lab, key):
    (lab.shared / "env.sh").write_text('false\ndeclare -x SEEN="$# arguments"\n')
    lines = [f"source {lab.shared}/env.sh", "trap 'echo cleaned up' EXIT", "set -euo pipefail"]
    run = run_with(lab, key, lines, "printenv SEEN; setsid sleep 600 &")
    assert lab.logs(run).splitlines() == ["0 arguments", "cleaned up"]
    lab.assert_nothing_runs()


def test_options_that_setup_sets_hold_for_the_command(lab):
    run = lab.run("false | cat; echo went on", setup=["set -e", "set -o pipefail"], state="failed")
    assert lab.logs(run) == ""


@both_keys
@pytest.mark.parametrize(
    ("item", "line"),
    [
        ("source /no/activate\nexport A=1", "source /no/activate"),
        ("test -e /no && echo no\nf() { false; return 4; }\nf\necho never", "f"),
        ("python3 -c 'import absent'\necho never", "python3 -c 'import absent'"),
        ("source <(echo exit 5)", "source <(echo exit 5)"),
        ("source <(echo exit 0)", "source <(echo exit 0)"),
        ("return", "return"),
    ],
)
def test_the_first_failing_line_stops_the_job_and_why_names_it(lab, key, item, line):
    run = run_with(lab, key, [item], "echo never", state="failed")
    why = lab.json("why", run["id"])
    assert why["category"] == "user" and "\nnever" not in lab.logs(run) and "script's own" not in why["advice"]
    assert f"this {key} line" in why["evidence"][-1] and why["evidence"][-1].endswith(f": {line}")


def test_arguments_reach_a_program_whose_output_is_piped(lab):
    run = lab.run("/usr/bin/env echo got | tee log  # keep a copy", args={"lr": 1})
    assert Path(run["output"], "log").read_text() == "got --lr 1\n"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"args": {"out": "$SLURMRUN_OUTPUT_DIR/x"}}, "!expand"),
        ({"env": {"HF_HOME": "~/cache"}}, "!expand"),
        ({"stages": {"a": {"command": "a", "env": {"P": "${PATH}:/x"}}}}, "!expand"),
        ({"command": "bash my.sbatch", "code": ".", "resources": {"nodes": 2}}, "import"),
        ({"command": "train | tee log"}, "pipefail"),
        ({"args": {"price": "$5", "path": "${data.root}/a~b"}, "command": "set -o pipefail; train | tee log"}, None),
    ],
)
def test_shell_habits_that_do_not_carry_over_get_a_warning(lab, keys, words):
    (lab.folder / "my.sbatch").write_text("#!/bin/bash\n#SBATCH --nodes=2\nsrun python train.py\n")
    shown = lab.cli("check", "--offline", "--recipe", lab.recipe(**{"command": "train"} | keys)).stdout
    assert words in shown if words else "warning:" not in shown
