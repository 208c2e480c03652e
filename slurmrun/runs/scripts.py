"""The bash files that each function on the login node needs. A test fails if a list here lacks a file."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from slurmrun.home import TEMPLATES

_PACKAGE = Path(__file__).parents[1]


def _ours(*names: str) -> list[Path]:
    return [_PACKAGE / f"{name}.sh" for name in names]


def _from_runtime(name: str) -> Path:
    """A file that the job's script uses too."""
    return TEMPLATES / "runtime" / f"{name}.sh"


_COMMON = [*_ours("runs/site"), _from_runtime("answers")]
_STATUS = _ours("runs/state/select", "runs/state/tracking")
_SUBMIT = [*_STATUS, *_ours("runs/launch/archive", "runs/launch/submission")]
_JOB_FILES = [_from_runtime("code_changes"), *_ours("runs/job_files")]
_TERMINAL = _ours("runs/shell/terminal")

FILES: dict[str, list[Path]] = {
    "facts": _ours("runs/launch/preflight"),
    "launch": [*_SUBMIT, *_ours("runs/launch/preflight", "runs/launch/snapshot", "runs/launch/start")],
    "resume": [*_SUBMIT, *_ours("runs/launch/resume")],
    "status": _STATUS,
    "why": [_from_runtime("diagnose"), *_ours("runs/state/diagnosis")],
    "job_script": _ours("runs/state/select", "runs/job_script"),
    "cancel": [*_STATUS, *_ours("runs/remove")],
    "remove": _ours("runs/state/tracking", "runs/launch/snapshot", "runs/remove"),
    "with_output": [*_JOB_FILES, *_ours("runs/remove")],
    "fetch": [*_JOB_FILES, *_ours("runs/fetch")],
    "logs": _ours("runs/logs/search", "runs/logs/output"),
    "slurm_logs": _ours("runs/logs/search", "runs/logs/slurm_logs"),
    "metrics": _ours("runs/logs/metrics"),
    "find_step": _TERMINAL,
    "attach": _TERMINAL,
    "relay": _TERMINAL,
    "places": _ours("runs/places"),
    "probe": _ours("profiles"),
    "queue": _ours("slurm/queue"),
    "nodes": _ours("slurm/nodes"),
    "health": _ours("slurm/health"),
}


def source(function: str, extra_files: Sequence[Path] = ()) -> str:
    """The unchanged text of the function's files, and then of the extra ones."""
    return "\n".join(map(_read, [*_COMMON, *FILES[function], *extra_files]))


@cache
def _read(path: Path) -> str:
    return path.read_text("utf-8")
