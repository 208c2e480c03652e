"""Which opt-in stages run, how scores are read, and the data programs of the SFT recipes. None needs a cluster."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs

from slurmrun.config.cluster import load_cluster
from slurmrun.config.job import Job
from slurmrun.config.resolve import resolve
from slurmrun.errors import InputError
from slurmrun.home import TEMPLATES
from slurmrun.plan import make_plan
from slurmrun.plan.stages import as_before, select

LLM, VL = "qwen3-8b/mindspeed-sft", "qwen2.5-vl-32b/mindspeed-sft"
ON = "stages.evaluate={}"
MINDSPEED, TASK = "mindspeed::read_scores", "slurmrun: evaluating"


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
    known = json.loads((Path(__file__).parent / "data/mindspeed-flags.json").read_text())
    stages = {
        stage.name: dict([*line.split(" ", 1), ""][:2] for line in stage.arguments)
        for stage in plan(recipe=recipe).stages
    }
    for name in ("train", "export", "evaluate", "infer"):
        assert not stages[name].keys() - {"mmlu", "--"} - set(known["convert" if name == "export" else "train"])
    tensor, pipeline = (int(stages["evaluate"][f"--{kind}-model-parallel-size"]) for kind in ("tensor", "pipeline"))
    assert 8 % (tensor * pipeline) == 0


@pytest.mark.parametrize(
    ("reader", "log", "expected"),
    [
        (MINDSPEED, f"{TASK} mmlu\nlaw acc = 1/2=0.5\nINFO:x:mmlu acc = 3/4=7.500000e-01\n", "mmlu\t0.75\n"),
        (MINDSPEED, f"{TASK} bbh\n27  total  90  0.25\n{TASK} boolq\n1  total  8  0.5\n", "bbh\t0.25\nboolq\t0.5\n"),
        (MINDSPEED, f"{TASK} mmlu\nmmlu acc = 3/4=0.75\n{TASK} ceval\nTraceback\n", None),
        (MINDSPEED, f"{TASK} human_eval\nINFO:x:acc = {{0.125}}\n", "human_eval\t0.125\n"),
        (MINDSPEED, f"{TASK} needlebench\nINFO:x:needlebench acc = 7.5/10\n", "needlebench\t0.75\n"),
        (
            "verl::read_scores",
            "\x1b[36m(T pid=1)\x1b[0m step:0 - val-aux/a:1 - val-core/a/acc@1:np.float64(1e-05) - val-core/b:1\n",
            "a/acc@1\t1e-05\nb\t1\n",
        ),
        ("verl::read_scores", "step:0 - val-core/a:np.float64(nan)\n", None),
    ],
)
def test_scores_are_read_from_the_log(tmp_path, reader, log, expected):
    (tmp_path / "evaluate.txt").write_text(log)
    sources = "".join(
        f'source "$0/{name}.sh"; '
        for name in (
            "runtime/common",
            "frameworks/verl/scores",
            "frameworks/mindspeed/serving",
            "frameworks/common/scores",
        )
    )
    code = f"{sources} sr_logs=. sr_state=. sr_stage=evaluate; scores::record base {reader}"
    done = subprocess.run(["bash", "-c", code, TEMPLATES], cwd=tmp_path, capture_output=True, text=True)
    score = tmp_path / "score.base"
    assert (score.read_text() if score.exists() else None, done.returncode) == (expected, 0 if expected else 1)


def program(name, *arguments):
    argv = [sys.executable, next(TEMPLATES.rglob(f"{name}.py")), *arguments]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([{"instruction": "a", "output": "b"}, {"instruction": "a", "output": ""}], "1 rows; 1 empty"),
        ([{"messages": [{"role": "user", "content": "a"}]}], "1 rows; 0 empty"),
        ([{"text": "a"}], "unknown columns ['text']"),
        ([], "no row with a question"),
    ],
)
def test_sft_data_is_converted_or_refused(tmp_path, rows, said):
    needs.modules("pyarrow")
    (tmp_path / "raw.json").write_text(json.dumps(rows))
    done = program("verl_sft_data", tmp_path / "raw.json", tmp_path)
    assert said in (done.stderr if done.returncode else done.stdout)
    assert (tmp_path / "train.parquet").exists() == (done.returncode == 0) == ("rows;" in said)


def test_a_picture_dataset_without_conversations_is_refused(tmp_path):
    template = Path(__file__).parent / "standins/MindSpeed-MM/examples/qwen2.5vl/data_32b.json"
    done = program("mindspeed_mm_data", template, tmp_path / "out", "/model", tmp_path, tmp_path / "cache")
    assert done.returncode == 1 and "train.json" in done.stderr
