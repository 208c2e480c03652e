"""The scripts of the built-in recipes, as text. UPDATE_GOLDEN=1 rewrites the stored copies of their job parts."""

import os

import pytest
from support.lab import slurmrun
from support.paths import TESTS
from support.standins import PAIRS

from .jobs import built_in

GOLDEN = TESTS / "golden"
# These are stored and checked with their opt-in stages.
OPT_IN = {
    "qwen3-8b/verl-grpo": ("stages.evaluate={}",),
    "qwen3-30b-a3b/mindspeed-lora": ("stages.evaluate={}", "stages.infer={}"),
}
each_pair = pytest.mark.parametrize(("recipe", "accelerator"), PAIRS)


def render(recipe, accelerator):
    return built_in(recipe, accelerator, *OPT_IN.get(recipe, ()))


def golden(recipe, accelerator):
    return GOLDEN / f"{recipe.replace('/', '.')}.{accelerator}.sbatch"


def job_part(script):
    return script[: script.index("\n# ====")]


@pytest.mark.slow
@each_pair
def test_another_process_renders_the_same_bytes(recipe, accelerator):
    options = [f"--set={setting}" for setting in OPT_IN.get(recipe, ())]
    env = os.environ | {"PYTHONHASHSEED": "2"}
    done = slurmrun("render", "--recipe", recipe, "--accelerator", accelerator, *options, env=env)
    assert done.stdout == render(recipe, accelerator)


@each_pair
def test_the_job_is_as_stored(recipe, accelerator):
    job = job_part(render(recipe, accelerator))
    if os.environ.get("UPDATE_GOLDEN") == "1":
        golden(recipe, accelerator).write_text(job, "utf-8")
    assert job == golden(recipe, accelerator).read_text("utf-8"), "if the change is intended, run with UPDATE_GOLDEN=1"


def test_every_stored_copy_is_compared():
    assert set(GOLDEN.glob("*.sbatch")) == {golden(*pair) for pair in PAIRS}


@pytest.mark.parametrize("accelerator", ["ascend", "nvidia"])
def test_the_job_part_of_qwen3_8b_has_at_most_200_lines(accelerator):
    assert len(job_part(built_in("qwen3-8b", accelerator)).splitlines()) <= 200


@each_pair
def test_a_script_has_only_its_own_accelerator_and_framework(recipe, accelerator):
    script = render(recipe, accelerator)
    calls = {"ascend": "npu-smi info", "nvidia": "nvidia-smi --query", "verl": "\nverl::", "ray": "\nray::"}
    found = {name for name, text in (calls | {"mindspeed": "\nmindspeed::"}).items() if text in script}
    expected = {"verl-grpo": {"verl", "ray"}, "verl-sft": {"verl"}}.get(recipe.split("/")[1], {"mindspeed"})
    assert found == expected | {accelerator} - {"cpu"}
