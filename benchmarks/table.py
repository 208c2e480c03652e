"""The rows' results as Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

from benchmarks.timing import Timings
from benchmarks.tools import Floor, Slurmrun

FLOOR, OURS = Floor.name, Slurmrun.name


@dataclass
class Row:
    work: str
    cells: dict[str, str]
    target: str = ""
    met: bool | None = None
    errors: dict[str, str] = field(default_factory=dict)

    def require(self, target: str, met: bool) -> None:
        self.target = f"{self.target}, {target}" if self.target else target
        self.met = met and self.met is not False


def timed_row(work: str, floor: str, results: Mapping[str, Timings], limit: float | None = None) -> Row:
    """`limit` is the target for slurmrun's time divided by the floor's time."""
    base, ours = results[FLOOR], results[OURS]
    row = Row(work, {}, errors={name: timings.error for name, timings in results.items() if timings.error})
    rounds = max(len(timings.counted) for timings in results.values())
    for name, timings in results.items():
        if timings.error:
            continue
        cell = f"{timings.seconds * 1000:,.0f} ms"
        if name == FLOOR:
            cell = f"{floor}: {cell}"
        elif not base.error:
            cell += f", **{timings.seconds / base.seconds:.2f} x**"
        few = f"{len(timings.counted)} of {rounds} rounds" if len(timings.counted) < rounds else ""
        notes = "; ".join(filter(None, [timings.note, few]))
        row.cells[name] = f"{cell} ({notes})" if notes else cell
    if limit:
        row.require(f"{limit:g} x", not (base.error or ours.error) and ours.seconds <= limit * base.seconds)
    return row


def size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if abs(count) >= 1e6 else f"{count / 1e3:,.0f} kB"


def markdown(rows: Sequence[Row], peers: Sequence[str]) -> str:
    def cell(row: Row, name: str) -> str:
        return "**fails**" if name in row.errors else row.cells.get(name, "")

    verdicts = {True: "yes", False: "**no**", None: ""}
    lines = [
        [row.work, cell(row, FLOOR), cell(row, OURS), row.target, verdicts[row.met], *(cell(row, p) for p in peers)]
        for row in rows
    ]
    headers = ["Work", "Floor", OURS, "Target", "Met", *peers]
    failures = [
        f"- {name} fails at {row.work}: `` {error.splitlines()[-1].strip()} ``"
        for row in rows
        for name, error in row.errors.items()
    ]
    table = tabulate(lines, headers, "github", disable_numparse=True)
    return "\n\n".join(filter(None, [table, "\n".join(failures)]))
