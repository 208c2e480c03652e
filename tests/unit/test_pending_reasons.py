"""Whether a job that waits for one of Slurm's reasons can ever start."""

from slurmrun.slurm import reasons


def test_each_pending_reason_says_whether_the_job_can_start():
    words = ["Priority", "QOSMaxWallDurationPerJobLimit", "QOSMaxJobsPerUserLimit", "AssocMaxNodePerJobLimit", "New"]
    assert [reasons.explain(word, "7")[0] for word in words] == [True, False, True, False, None]
