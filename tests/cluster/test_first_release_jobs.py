"""Today's client works with a job that the first release launched and that is still running."""

from pathlib import Path

from support import first_release
from support.lab import until

JOB = """
echo "attempt $SLURMRUN_ATTEMPT started"
[ "$SLURMRUN_ATTEMPT" = 0 ] || exec cp "$SLURMRUN_OUTPUT_DIR/note" "$SLURMRUN_OUTPUT_DIR/result.$SLURMRUN_NODE_RANK"
until [ -s "$SLURMRUN_OUTPUT_DIR/note" ]; do sleep 0.1; done
cat "$SLURMRUN_OUTPUT_DIR/note"
sleep 300
"""


def test_a_running_job_can_be_followed_entered_cancelled_and_resumed(lab):
    run = first_release.launch(lab, command=JOB, resources={"nodes": 2}, env={"GREETING": "hello"})
    follower = lab.spawn("logs", run["id"], "--follow", "--node", 1)
    try:
        assert follower.stdout.readline() == "attempt 0 started\n"
        assert lab.status(run)["state"] == "running"

        write_note = 'echo "$GREETING from rank $SLURMRUN_NODE_RANK" >"$SLURMRUN_OUTPUT_DIR/note"; echo written; exit 7'
        shell = lab.cli("shell", run["id"], "--node", 1, "--", "bash", "-c", write_note, status=7)
        assert shell.stdout == "written\n"
        assert follower.stdout.readline() == "hello from rank 1\n"

        lab.cli("cancel", run["id"])
        cancelled = lab.wait(run, "cancelled")
        follower.communicate(timeout=60)
    finally:
        follower.kill()
    until(lambda: not lab.queue())
    lab.assert_nothing_runs()

    resumed = lab.json("resume", run["id"], "--wait")
    assert (resumed["state"], resumed["attempt"]) == ("succeeded", 1)
    assert resumed["job_ids"][:-1] == cancelled["job_ids"]
    assert [path.read_text() for path in Path(resumed["output"]).glob("result.*")] == ["hello from rank 1\n"] * 2
    assert lab.logs(run, "--node", 0) == "attempt 1 started\n"
