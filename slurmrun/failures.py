"""The table of failure signatures, which the job's restart decision and `slurmrun why` both read."""

from functools import cache
from typing import NamedTuple

from slurmrun.home import TEMPLATES


class Signature(NamedTuple):
    cause: str
    kind: str
    pattern: str
    advice: str


@cache
def signatures() -> list[Signature]:
    lines = (TEMPLATES / "failures.tsv").read_text("utf-8").splitlines()
    return [Signature(*line.split("\t")) for line in lines if not line.startswith("#")]


def search_table() -> str:
    """What templates/runtime/diagnose.sh needs of it."""
    return "\n".join("\t".join(row[:3]) for row in signatures())
