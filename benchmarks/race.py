"""Time several commands in turns, so that a change in the machine's load meets them all."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from benchmarks.command import Done, Failure

# Seconds of one row that a peer may use. It then sits out the other rounds, and the table says so.
PEERS_SHARE = 20

T = TypeVar("T")


@dataclass
class Laps:
    runs: list[Done] = field(default_factory=list)
    error: str | None = None
    note: str = ""

    @property
    def counted(self) -> list[Done]:
        """The first round fills the caches, and counts only where it is the only one."""
        return self.runs[1:] or self.runs

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.counted)

    def attempt(self, work: Callable[[], T]) -> T | None:
        """A failure is kept for the table, and ends this entrant's part in the row."""
        try:
            return None if self.error else work()
        except (Failure, TimeoutError) as error:
            self.error = str(error)
            return None


@dataclass
class Entrant:
    lap: Callable[[Laps], Done]
    """Prepares, runs the timed command, and checks that it did its work."""
    is_peer: bool = False
    laps: Laps = field(default_factory=Laps)

    def take_turn(self) -> None:
        if self.is_peer and sum(run.seconds for run in self.laps.runs) > PEERS_SHARE:
            return
        if done := self.laps.attempt(lambda: self.lap(self.laps)):
            self.laps.runs.append(done)


def race(entrants: Mapping[str, Entrant], rounds: int) -> dict[str, Laps]:
    order = list(entrants.values())
    for _ in range(rounds + 1):
        for entrant in order:
            entrant.take_turn()
        order.reverse()  # Or one would always follow the same other's clearing up.
    return {name: entrant.laps for name, entrant in entrants.items()}


def expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise Failure(f"{found:,} {what}, where there should be {wanted:,}")
