"""Time several commands in turns, so that a change in the machine's load affects them all equally."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from benchmarks.command import Failure, Measurement

# After this much time in one row, a peer skips the remaining rounds. The table notes that.
PEER_SECONDS_PER_ROW = 20

T = TypeVar("T")


@dataclass
class Timings:
    runs: list[Measurement] = field(default_factory=list)
    error: str | None = None
    note: str = ""

    @property
    def counted(self) -> list[Measurement]:
        """The first round fills the caches, and counts only if there is no other."""
        return self.runs[1:] or self.runs

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.counted)

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Run `work`. A failure is recorded for the table, and the candidate then skips the rest of the row."""
        try:
            return None if self.error else work()
        except (Failure, TimeoutError) as error:
            self.error = str(error)
            return None


@dataclass
class Candidate:
    run_once: Callable[[Timings], Measurement]
    """Prepares, runs the timed command, and checks that it did its work."""
    is_peer: bool = False
    timings: Timings = field(default_factory=Timings)

    def take_turn(self) -> None:
        if self.is_peer and sum(run.seconds for run in self.timings.runs) > PEER_SECONDS_PER_ROW:
            return
        if done := self.timings.attempt(lambda: self.run_once(self.timings)):
            self.timings.runs.append(done)


def compare(candidates: Mapping[str, Candidate], rounds: int) -> dict[str, Timings]:
    order = list(candidates.values())
    for _ in range(rounds + 1):
        for candidate in order:
            candidate.take_turn()
        order.reverse()  # Otherwise a candidate would always run after the cleanup of the same other one.
    return {name: candidate.timings for name, candidate in candidates.items()}


def expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise Failure(f"{found:,} {what}, but {wanted:,} were expected")
