"""One thing that a check has found."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from msgspec import Struct

from slurmrun.errors import InputError

Level = Literal["error", "warning", "note"]


class Finding(Struct, frozen=True):
    """An error is certain to fail the job. The message says what is wrong, and how to fix it."""

    level: Level
    rule: str  # a fixed name, for scripts
    message: str
    where: str | None = None  # the file and line or the option that set the key, and then the key

    def __str__(self) -> str:
        return f"{self.level}: {f'{self.where}: ' if self.where else ''}{self.message}"


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Level).index(finding.level))


def refuse_errors(findings: Sequence[Finding]) -> None:
    if any(each.level == "error" for each in findings):
        lines = [str(each) for each in gravest_first(findings) if each.level != "note"]
        raise InputError("\n  ".join(["the job did not pass its checks (--no-check launches it anyway):", *lines]))
