"""A damaged file in a run directory does not break `status`."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fuzzing import damaged, examples

from slurmrun.runs.state.current import describe
from slurmrun.runs.state.directory import parse_report

T = 1800000000
PLAN = {"name": "a", "accelerator": "cpu", "nodes": 1, "devices_per_node": 0, "stages": ["train"], "output": None}
STOP = {"attempt": "0", "stage": "train", "cause": "killed", "category": "transient", "exit_code": "137", "saved": ""}
EVENTS = "".join(
    json.dumps({"t": T + 10 * place, "event": kind, "submission": 0, "job": "7", **texts}) + "\n"
    for place, (kind, texts) in enumerate(
        [
            ("start", {"attempt": "0", "output": "/o"}),
            ("nodes", {"names": "n1"}),
            ("stage", {"name": "train", "checkpoint": "5"}),
            ("stop", STOP),
            ("start", {"attempt": "1", "output": "/o"}),
            ("end", {"state": "failed", "exit_code": "3", "reason": "", "cause": "unknown"}),
        ]
    )
)
FILES = {
    "run.json": json.dumps({"format": 1, "id": "a", "plan": PLAN | {"recipe": {"args": {"lr": 0.1}}}}),
    "state/events": EVENTS,
    "state/submission.0": f'{{"t": {T}, "job": "7"}}',
    "state/claim.0": "7",
    "state/ending.0": f"7|FAILED|3:0|{T + 50}",
    "state/score.base": "acc\t0.5",
}


def runs_in(files):
    lines = "".join(f"a/{name}:{line}\n" for name, text in files.items() for line in text.split("\n"))
    report = parse_report(gzip.compress("\0".join([str(T + 99), "/runs", "ext4", "", "a", lines]).encode()))
    return [describe(directory, report, "lab") for directory in report.directories]


def test_a_truncated_line_does_not_affect_other_lines():
    [whole] = runs_in(FILES)
    assert (whole.state, whole.exit_code, whole.attempt, whole.history[0].cause) == ("failed", 3, 1, "killed")
    *earlier, last = EVENTS.splitlines(keepends=True)
    for length in range(len(last) - 1):
        for hole in ("", "\0\0\0", "\n"):
            assert runs_in(FILES | {"state/events": "".join([*earlier, last[:length], hole, last])}) == [whole]


@pytest.mark.parametrize("name", FILES)
@examples(60)
@given(data=st.data())
def test_a_damaged_file_does_not_break_status(name, data):
    runs = runs_in(FILES | {name: data.draw(damaged([FILES[name]]))})
    assert runs or name == "run.json"
    for run in runs:
        assert json.loads(json.dumps(run.to_dict(), allow_nan=False))["id"] == "a"
        assert run.state == "failed" or name in ("state/events", "state/ending.0")
