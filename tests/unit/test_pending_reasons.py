"""Whether a job that waits for one of Slurm's reasons can ever start."""

from slurmrun.slurm import reasons


def test_pending_reasons():
    words = ["Priority", "QOSMaxWallDurationPerJobLimit", "QOSMaxJobsPerUserLimit", "AssocMaxNodePerJobLimit", "New"]
    assert [reasons.explain(word, "7")[0] for word in words] == [True, False, True, False, None]
