"""Sending runs to the cluster: one remote command, which is safe to repeat."""

import queue
import threading
import time
from collections.abc import Callable, Iterator

from slurmrun.errors import UnreachableError
from slurmrun.runs import preflight, tracking
from slurmrun.runs.directory import parse_report
from slurmrun.runs.reader import as_file
from slurmrun.runs.run import Run
from slurmrun.runs.site import Setting, Site, log
from slurmrun.transport import LoginRefusedError

Archive = Iterator[bytes]
Answer = Callable[[dict[str, str]], Archive]  # to the facts that the cluster has given
_RETRY_DELAYS = (0.5, 1, 2, 4, 8)


class _NoAnswerError(UnreachableError):
    """The link held, and Slurm was silent."""


def send(
    site: Site, function: str, answer: Answer, advice: str, *, hears_facts: bool, **settings: Setting
) -> list[Run]:
    """A link that breaks is tried again, since the cluster knows a repeat by its id. One that never opened is not."""
    opened = threading.Event()
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            return _converse(site, function, answer, hears_facts, opened, settings)
        except UnreachableError as error:
            if isinstance(error, LoginRefusedError) or not opened.is_set():
                raise
            delay = next(delays, None) if site.cluster.profile.host and not isinstance(error, _NoAnswerError) else None
            if delay is None:
                raise UnreachableError(f"{error}\n{advice}") from None
            log.warning(f"{error}; trying again")
            time.sleep(delay)


def _converse(
    site: Site, function: str, answer: Answer, hears_facts: bool, opened: threading.Event, settings: dict[str, Setting]
) -> list[Run]:
    """The command first reports its facts. The archive follows only if they pass, and is the word to go on."""
    archives: queue.SimpleQueue[Archive] = queue.SimpleQueue()

    def when_decided() -> Archive:
        yield from archives.get()

    with site.start(function, (), when_decided(), **settings) as stream:
        opened.set()
        source = as_file(stream)
        archive: Archive = iter(())
        try:
            if (facts := preflight.read_facts(source) if hears_facts else {}) is not None:
                archive = answer(facts)
        finally:
            archives.put(archive)
        output = source.read()
    try:
        site.finish(stream)
    except UnreachableError as error:
        raise _NoAnswerError(error) from None
    return tracking.runs_of(site, parse_report(output))
