"""Cancels and removes runs, and reads their scripts."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from slurmrun.errors import InputError, WaitTimeoutError
from slurmrun.runs.site import Site, log
from slurmrun.runs.state import tracking
from slurmrun.runs.state.directory import parse_report
from slurmrun.runs.state.run import Run

_CANCEL_TIMEOUT = 15


def cancel(site: Site, names: Sequence[str]) -> list[Run]:
    """Cancel the live runs, and wait a few seconds for them to end. Some may still be live after that."""
    report = parse_report(site.call("cancel", names, pause=0))
    with suppress(WaitTimeoutError):
        return tracking.wait(site, report, _CANCEL_TIMEOUT)
    return tracking.runs_of(site, tracking.ask(site, [directory.id for directory in report.directories]))


def remove(site: Site, runs: Sequence[Run], delete_output: bool | Callable[[Run], bool]) -> None:
    for run in runs:
        if run.is_live:
            raise InputError(f"{run.id} is {run.state}; cancel it first")
    ids = [run.id for run in runs]
    with_output = [] if delete_output is True else site.call("with_output", ids).decode().split()
    for run in runs:
        if run.id in with_output and not (callable(delete_output) and delete_output(run)):
            raise InputError(f"nothing was removed: {run.id} has output. Fetch it, or confirm with --yes")
    site.call("remove", ids)
    for run in runs:
        if not run.output.startswith(f"{run.dir}/"):
            log.warning(f"{run.output} is outside the run directory, and is kept")


def job_script(site: Site, name: str) -> str:
    return site.call("job_script", [name]).decode(errors="replace")
