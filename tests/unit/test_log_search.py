"""Which of Slurm's lines belong to a job."""

import subprocess

from slurmrun.runs.logs.slurm_logs import job_pattern


def test_a_job_is_not_mistaken_for_another():
    ours = [
        "[T] _slurm_rpc_submit_batch_job: JobId=12 InitPrio=1",
        "[T] Launching batch job 12 for UID 0",
        "[T] [12.batch] done with job",
        "[T] launch task StepId=12.0 request from UID:0",
        "[T] _job_complete: JobId=2026",
    ]
    others = [
        "[T] JobId=123 done",
        "[T] job 112 for UID 12",
        "[T] [123.0] task 12 exited",
        "[2026-12-25T01:12:12.012] x",
    ]
    grep = ["grep", "-iE", job_pattern(["12", "2026"])]
    assert (
        subprocess.run(grep, input="\n".join(ours + others), capture_output=True, text=True).stdout.splitlines() == ours
    )
