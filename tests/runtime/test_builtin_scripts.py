"""The scripts of the built-in recipes, as text. UPDATE_GOLDEN=1 rewrites the stored copies."""

import functools
import os
import re
import subprocess

import pytest
from support import needs
from support.lab import slurmrun
from support.paths import TESTS
from support.standins import PAIRS

from slurmrun.home import TEMPLATES

GOLDEN = TESTS / "golden"
# These are stored and checked with their opt-in stages.
OPT_IN = {
    "qwen3-8b/verl-grpo": ("--set", "stages.evaluate={}"),
    "qwen3-30b-a3b/mindspeed-lora": ("--set", "stages.evaluate={}", "--set", "stages.infer={}"),
}
each_pair = pytest.mark.parametrize(("recipe", "accelerator"), PAIRS)


@functools.cache
def render(recipe, accelerator, seed="1"):
    env = os.environ | {"PYTHONHASHSEED": seed}
    return slurmrun("render", "--recipe", recipe, "--accelerator", accelerator, *OPT_IN.get(recipe, ()), env=env).stdout


def golden(recipe, accelerator):
    return GOLDEN / f"{recipe.replace('/', '.')}.{accelerator}.sbatch"


def split(script):
    start = script.index("\n# ---- ")
    return script[:start], script[start:]


@each_pair
def test_the_same_bytes_each_time(recipe, accelerator):
    assert render(recipe, accelerator) == render(recipe, accelerator, "2")


def runtime_files(script):
    return tuple(re.findall(r"^# ---- .*", script, re.MULTILINE))


@each_pair
def test_shellcheck_has_no_complaint(recipe, accelerator):
    """The runtime takes seconds to check, so only the first script that has these files of it is checked whole."""
    script = render(recipe, accelerator)
    first = next(pair for pair in PAIRS if runtime_files(render(*pair)) == runtime_files(script))
    text = script if first == (recipe, accelerator) else split(script)[0]
    done = subprocess.run([needs.program("shellcheck"), "-"], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@each_pair
def test_the_job_is_as_stored(recipe, accelerator):
    job, _ = split(render(recipe, accelerator))
    if os.environ.get("UPDATE_GOLDEN") == "1":
        golden(recipe, accelerator).write_text(job, "utf-8")
    assert job == golden(recipe, accelerator).read_text("utf-8"), "if the change is meant, run with UPDATE_GOLDEN=1"


def test_every_stored_copy_is_compared():
    assert set(GOLDEN.glob("*.sbatch")) == {golden(*pair) for pair in PAIRS}


@each_pair
def test_the_rest_is_runtime_files_verbatim(recipe, accelerator):
    _, rest = split(render(recipe, accelerator))
    included = set()
    for path in TEMPLATES.rglob("*.sh"):
        text = re.sub(r"\A(# shellcheck .*\n)+", "", path.read_text("utf-8"))
        if text in rest:
            included |= {path.stem if path.parent.name == "launchers" else path.parent.name}
            rest = rest.replace(text, "", 1)
    for path in TEMPLATES.rglob("slurmrun_*.py"):
        call = f"    modules::write {path.stem} <<'END_OF_MODULE' || return\n"
        rest = rest.replace(f"{call}{path.read_text('utf-8')}END_OF_MODULE\n", "")
    rest = rest.replace("modules::write_all() {\n}", "")
    rest = re.sub(r"(?s)failures::table\(\).*?END_OF_TABLE\n}", "", rest)
    code = [line for line in rest.splitlines() if line and not line.startswith("#")]
    assert [line.split()[0] for line in code] == ["job::record()", "printf", "}", "sr::main"]
    assert included & {"ascend", "nvidia"} == {accelerator} - {"cpu"}
    expected = {"verl-grpo": {"verl", "ray"}, "verl-sft": {"verl"}}.get(recipe.split("/")[1], {"mindspeed"})
    assert included & {"verl", "ray", "mindspeed"} == expected
