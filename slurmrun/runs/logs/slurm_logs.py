"""Reads what Slurm's own daemons logged about a run's jobs."""

from collections.abc import Iterator

from slurmrun.runs.logs.output import check_pattern
from slurmrun.runs.reader import as_file
from slurmrun.runs.site import Site
from slurmrun.runs.state.directory import Directory
from slurmrun.runs.state.run import Run

NOTE = "note: "


def job_pattern(job_ids: list[str]) -> str:
    """Return an ERE for case-insensitive use. A number alone could be a time, a user id, a task or a signal."""
    ids = f"({'|'.join(job_ids)})"
    return rf"(job(_?id| id)?[ =:]+|stepid=|step ){ids}([^0-9]|$)|\[{ids}(\.[a-z0-9]+)?\] "


def read_slurm_logs(site: Site, run: Run, directory: Directory, grep: str | None, tail: int | None) -> Iterator[str]:
    check_pattern(grep)
    if not (job_ids := [job for job in run.job_ids if job.isdecimal()]):
        yield f"{NOTE}{run.id} has no job yet"
        return
    with site.start(
        "slurm_logs",
        directory.node_names,
        job_pattern=job_pattern(job_ids),
        pattern=grep,
        tail=tail,
        job=run.job_id if run.slurm_state == "RUNNING" else None,
        job_nodes=" ".join(run.node_list),
    ) as stream:
        for line in as_file(stream):
            yield line.decode(errors="replace").rstrip("\n")
    site.finish(stream)
