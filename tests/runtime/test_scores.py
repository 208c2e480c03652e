"""How the script reads evaluation scores from a log."""

import pytest

from .sourced import bash

MINDSPEED, TASK = "mindspeed::read_scores", "slurmrun: evaluating"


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
    files = ["frameworks/verl/scores", "frameworks/mindspeed/serving", "frameworks/common/scores"]
    done = bash(files, f"sr_logs=. sr_state=. sr_stage=evaluate sr_rank=0; scores::record base {reader}", cwd=tmp_path)
    score = tmp_path / "score.base"
    assert (score.read_text() if score.exists() else None, done.returncode) == (expected, 0 if expected else 1)
