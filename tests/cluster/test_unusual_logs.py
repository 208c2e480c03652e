"""Logs with bytes that are not UTF-8, progress bars, and one huge line."""

import json
from pathlib import Path

from slurmrun import Client

BAR = " 50%|#####     | {}/9 [00:10<01:30,  1it/s]"
MEBIBYTES = 48


def test_a_huge_line_is_read_in_less_memory_than_it_takes(lab):
    huge = rf"head -c {MEBIBYTES}M /dev/zero | tr '\0' x"
    last = r"printf 'step=2/9 loss=1 \377\nCUDA out of memory \344\270'"
    run = lab.run(f"echo step=1/9 loss=2; {huge}; echo; {last}; exit 1", state="failed")
    assert (run["cause"], run["step"], run["total_steps"]) == ("device-oom", 2, 9)
    for tool in ("grep", "awk", "tail", "cut"):
        lab.wrap(tool, f'ulimit -v {MEBIBYTES << 10}; exec $real "$@"')
    ending = ["step=2/9 loss=1 \ufffd", "CUDA out of memory \ufffd"]
    parts = ["x" * 2**20] * MEBIBYTES

    def lines(*options):
        return lab.logs(run, *options).splitlines()

    assert lines() == lines("--follow") == ["step=1/9 loss=2", *parts, *ending]
    tail = lines("--tail", 4)
    assert tail[-2:] == ending and len(tail) == 4
    assert [each["text"] for each in map(json.loads, lines("--json", "--tail", 2)) if each["stage"]] == ending
    assert lines("--grep", "loss|memory") == lines("--grep", "loss|memory", "--tail", 3) == ["step=1/9 loss=2", *ending]
    assert lines("--grep", "^x", "--tail", 1)[0].strip("x") == ""
    steps = lab.json("metrics", run["id"])[0]["steps"]
    assert steps == [{"step": 1, "values": {"loss": 2}}, {"step": 2, "values": {"loss": 1}}]
    assert lab.json("why", run["id"])["evidence"] == ending[1:]


def test_each_update_of_a_progress_bar_is_a_line(lab):
    run = lab.run("exit 1", stages={"first": {"command": r"printf 'a\r\nb\r\n'"}}, state="failed")
    log = Path(run["dir"], "logs/attempt-0/train.0.log")
    with Client(lab.path) as client:

        def tail(count):
            return [line.text for line in client.logs(run["id"], tail=count) if line.stage]

        log.write_bytes(b"one\r\n\r\nthree\r\n\rbar 1\rbar 2\r\r\n")
        assert tail(None) == tail(99) == ["a", "b", "one", "", "three", "bar 1", "bar 2"]
        assert (tail(0), tail(1), tail(3)) == ([], ["bar 2"], ["three", "bar 1", "bar 2"])
        log.write_bytes(b"one\r\ntwo\r\n")
        assert tail(3) == ["b", "one", "two"]
        log.write_text(f"\r{BAR.format(3)}" * 100_000 + f"\r{BAR.format(4)}\rNo space left on device")
        assert tail(3) == [BAR.format(3), BAR.format(4), "No space left on device"]
        assert len(tail(70_000)) == 70_000
    assert lab.status(run)["step"] == 4
    assert lab.json("why", run["id"])["evidence"] == ["No space left on device"]


def test_a_progress_bar_that_shows_the_step_is_sent_once_per_step(lab):
    run = lab.run("true")
    drawings = (f"\r{BAR.format(step)[:-1]}, step={step}, loss={n}]" for step in (1, 2) for n in range(30_000))
    Path(run["dir"], "logs/attempt-0/train.0.log").write_text("".join(drawings) + f"\r{BAR.format(3)}")
    with lab.relayed() as relay:
        steps = lab.json("metrics", run["id"])[0]["steps"]
        assert relay.bytes_down < 30_000
    assert steps == [{"step": step, "values": {"loss": 29_999}} for step in (1, 2)]
