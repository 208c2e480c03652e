"""The table of failure signatures, which the job's restart decision and `slurmrun why` both read."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from slurmrun.home import TEMPLATES


class Signature(NamedTuple):
    cause: str
    kind: str
    scope: str
    pattern: str
    advice: str


@cache
def signatures() -> list[Signature]:
    lines = (TEMPLATES / "failures.tsv").read_text("utf-8").splitlines()
    return [Signature(*line.split("\t")) for line in lines if not line.startswith("#")]


def search_table(without: Collection[str] = ()) -> str:
    """The columns that templates/runtime/diagnose.sh needs, without the rows of some scopes."""
    return "\n".join(f"{row.cause}\t{row.kind}\t{row.pattern}" for row in signatures() if row.scope not in without)
