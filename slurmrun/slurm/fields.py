"""Parses Slurm records whose fields may contain any text, including newlines or nothing."""

import re
from collections.abc import Iterator, Sequence

import parse

FIELD_END, RECORD_END = "\x1f", "\x1e"


def _field(text: str) -> str:
    return text


# parse's own fields match one character or more, so an empty one would lose the whole record.
_FIELD = parse.with_pattern(f"[^{FIELD_END}]*")(_field)


def format_option(columns: Sequence[str]) -> str:
    """Return the value for `--Format`. With a suffix and no width, Slurm neither pads nor truncates a field."""
    return ",".join(f"{column}:{FIELD_END}" for column in columns) + RECORD_END


def records(text: str, count: int) -> Iterator[tuple[str, ...]]:
    parser = parse.compile(f"{{:Field}}{FIELD_END}" * count, {"Field": _FIELD})
    for record in text.split(RECORD_END + "\n"):
        if result := parser.parse(record):
            # A site's wrapper may print lines before the first record.
            yield (result.fixed[0].rpartition("\n")[2], *result.fixed[1:])


def epoch(text: str) -> int | None:
    """Parse a time printed with SLURM_TIME_FORMAT=%s. Return None if Slurm does not know the time."""
    return int(text) if re.fullmatch("[0-9]{9,12}", text) else None


def gres_counts(text: str) -> dict[str, int]:
    """Count devices by name, from forms such as `gpu:h100:8(S:0-1),npu:2`, `gres:gpu:2` and `gres/gpu=2`."""
    counts: dict[str, int] = {}
    for item in re.sub(r"\([^)]*\)", "", text).split(","):
        name, *rest = re.split("[:=]", re.sub("^gres[:/]", "", item.strip()))
        if name and name != "N/A":
            count = int(rest[-1]) if rest and re.fullmatch("[0-9]{1,9}", rest[-1]) else 1
            counts[name] = counts.get(name, 0) + count
    return counts
