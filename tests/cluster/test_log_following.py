"""Where followed logs begin, and the order of their lines, however late the reader comes."""

import re

from support.lab import until

from slurmrun import Client, Job

SAY_ATTEMPT = "echo attempt $SLURMRUN_ATTEMPT"


def job_output(lines):
    return [line.text for line in lines if line.stage]


def test_a_resumed_job_is_followed_even_before_it_records_its_start(lab):
    run = lab.run(SAY_ATTEMPT)
    gate = lab.shared / "gate"
    # The script compares itself with the stored copy before it records its start.
    lab.wrap("cmp", f'until [ -e {gate} ]; do sleep 0.1; done; exec $real "$@"')
    with Client(lab.path) as client:
        client.resume(run["id"])
        until(lambda: client.status(run["id"])[0].state == "running")
        lines = client.logs(run["id"], follow=True)
        assert client.status(run["id"])[0].attempt == 0
        gate.touch()
        assert job_output(lines) == ["attempt 1"]


def test_following_late_shows_all_output_since_the_launch_or_resume(lab):
    command = f"{SAY_ATTEMPT}; ((SLURMRUN_ATTEMPT % 2))"
    recipe = lab.recipe(command, restart={"when": ["crash"]}, sbatch={"hold": True})
    with Client(lab.path) as client:

        def follow_when_over(run):
            lab.slurm("scontrol", "release", run.job_id)
            assert client.wait(run)[0].state == "succeeded"
            return job_output(client.logs(run, follow=True))

        launched = client.launch(Job(recipe=recipe))
        assert follow_when_over(launched) == ["attempt 0", "attempt 1"]
        assert follow_when_over(client.resume(launched)) == ["attempt 2", "attempt 3"]
        assert job_output(client.logs(launched.id, follow=True)) == ["attempt 3"]


def test_a_stage_is_announced_before_its_output_and_the_end_comes_last(lab):
    recipe = lab.recipe("echo one; sleep 1; echo two", stages={"tra": {"command": "echo ready", "before": "train"}})
    followed = lab.cli("launch", "--recipe", recipe, "--follow")
    run_id = followed.stdout.strip()
    after_submission = followed.stderr.partition(run_id)[2].splitlines()[1:]
    live = [line for line in after_submission if run_id not in line]  # without the client's own messages
    with Client(lab.path) as client:
        afterwards = [line.text for line in client.logs(run_id)]
    for lines in (live, afterwards):
        said = [re.sub(r"^slurmrun [0-9:]+ |, job .*", "", line) for line in lines]
        assert said == ["attempt 0", "stage tra", "ready", "stage train", "one", "two", "succeeded"]
