"""Which optional stages run, and the arguments that they get."""

import json

import pytest
from support.paths import TESTS

from slurmrun.config.cluster import load_cluster
from slurmrun.config.job import Job
from slurmrun.config.resolve import resolve
from slurmrun.errors import InputError
from slurmrun.plan import make_plan
from slurmrun.plan.stages import as_before, select

LLM, VL = "qwen3-8b/mindspeed-sft", "qwen2.5-vl-32b/mindspeed-sft"
ON = "stages.evaluate={}"


def plan(*settings, recipe=LLM, only=(), skip=()):
    return make_plan(resolve(Job(recipe=recipe, set=settings), load_cluster(None)), only, skip)


@pytest.mark.parametrize(
    ("settings", "only", "skip", "selected", "optional"),
    [
        ((), "", "", "data convert round-trip train export", ""),
        ((ON,), "", "", "data convert round-trip evaluate-base train export evaluate", "evaluate-base evaluate"),
        ((ON,), "", "evaluate", "data convert round-trip train export", ""),
        ((ON,), "", "evaluate-base", "data convert round-trip train export evaluate", "evaluate"),
        (("stages.infer.args.task=do_sample",), "", "", "data convert round-trip train export infer", "infer"),
        ((), "evaluate", "", "evaluate-base evaluate", ""),
        ((), "convert", "", "convert round-trip", ""),
        (("check_export=false",), "", "", "data convert train export", ""),
        (("stages.round-trip={command: x, after: export}",), "", "", "data convert train export round-trip", ""),
        ((), "data,evaluate-base", "", "data evaluate-base", ""),
        ((), "export,infer", "", "export infer", "infer"),
        (("stages.evaluate={command: x, after: export}",), "", "", "data convert round-trip train export evaluate", ""),
        (
            (ON, "stages.x.command=x"),
            "",
            "data,convert,export",
            "x evaluate-base train evaluate",
            "evaluate-base evaluate",
        ),
    ],
)
def test_which_stages_run_and_which_may_fail(settings, only, skip, selected, optional):
    made = plan(*settings, only=only.split(), skip=skip.split())
    assert made.selected == selected.split()
    assert [stage.name for stage in made.stages if stage.optional and stage.name in made.selected] == optional.split()


@pytest.mark.parametrize(
    ("ran", "settings", "expected"),
    [
        ("evaluate-base evaluate", (), "evaluate-base evaluate"),
        ("evaluate-base", (), "evaluate-base"),
        ("train evaluate", (), "train evaluate"),
        ("train", (ON,), "evaluate-base train evaluate"),
    ],
)
def test_a_resume_has_the_stages_that_ran_and_those_that_are_new(ran, settings, expected):
    now = plan(*settings)
    assert select(now.stages, *as_before(now.stages, ran.split(), plan().selected, now.selected)) == expected.split()


@pytest.mark.parametrize(
    ("recipe", "setting", "complaint"),
    [
        (LLM, "stages.evaluate.args.task=mlu", "one or more of mmlu"),
        (LLM, "stages.infer.args.task=chat", "one or more of greedy"),
        (LLM, "stages.evaluate-base.env.A=1", "set through stages.evaluate"),
        (LLM, "stages.evaluate.args.task-data-path=[a, b]", "has 2 paths for 1 tasks"),
        (LLM, "args.lora-ckpt-filter=true", "cannot be resumed"),
        (VL, "args.pipeline-model-parallel-size=4", "split over 8 pipeline stages"),
        ("qwen3-8b/verl-sft", "command=python3 -m verl.trainer.sft_trainer", "leave out `python3`"),
    ],
)
def test_what_cannot_work_is_refused(recipe, setting, complaint):
    with pytest.raises(InputError, match=complaint):
        plan(setting, recipe=recipe)


def test_other_tasks_bring_their_data_into_the_container():
    made = plan("stages.evaluate.args.task=[ceval, boolq]", "stages.evaluate.args.task-data-path=[/a/val, boolq/test]")
    assert made.workload.inputs == ["/a/val", "~/slurmrun/datasets/boolq"]


SHAPING = "moe-tp-extend-ep=true transformer-impl=transformer_engine noop-layers=46,47 first-k-dense-replace=1"


@pytest.mark.parametrize("setting", SHAPING.split())
def test_a_flag_that_shapes_the_checkpoint_reaches_every_stage_that_handles_it(setting):
    stages = {stage.name: stage for stage in plan(f"args.{setting}", recipe="qwen3-30b-a3b/mindspeed-sft").stages}
    line = "--" + setting.removesuffix("=true").replace("=", " ")
    for name in ("convert", "round-trip", "train", "export"):
        assert line in stages[name].arguments


@pytest.mark.parametrize("recipe", ["qwen3-8b/mindspeed-lora", "qwen3-32b/mindspeed-lora", "qwen3-32b", LLM])
def test_mindspeed_knows_every_flag_and_one_node_holds_the_evaluation(recipe):
    known = json.loads((TESTS / "data/mindspeed-flags.json").read_text())
    stages = {
        stage.name: dict([*line.split(" ", 1), ""][:2] for line in stage.arguments)
        for stage in plan(recipe=recipe).stages
    }
    for name in ("train", "export", "evaluate", "infer"):
        assert not stages[name].keys() - {"mmlu", "--"} - set(known["convert" if name == "export" else "train"])
    tensor, pipeline = (int(stages["evaluate"][f"--{kind}-model-parallel-size"]) for kind in ("tensor", "pipeline"))
    assert 8 % (tensor * pipeline) == 0
