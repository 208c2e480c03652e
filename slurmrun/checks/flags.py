"""Flags that a program does not have."""

from collections.abc import Sequence
from typing import Any

from slurmrun.checks.finding import Level
from slurmrun.checks.report import Report, did_you_mean
from slurmrun.config.reader import KeyPath


def check_names(
    report: Report, path: KeyPath, args: dict[str, Any], program: str, known: Sequence[str], level: Level = "error"
) -> None:
    for key, value in args.items():
        name = key.removeprefix("--")
        if name in known:
            continue
        message = f"{program} has no flag --{name}; {did_you_mean(name, known)}"
        left_out = value is None or value is False
        report.add("warning" if left_out else level, "unknown-flag", message, (*path, key))
