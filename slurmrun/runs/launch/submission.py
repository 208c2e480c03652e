"""Sending runs to the cluster: one remote command, which is safe to repeat."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, takewhile
from typing import NamedTuple

from slurmrun.errors import InputError, UnreachableError
from slurmrun.runs.launch import preflight
from slurmrun.runs.reader import as_file
from slurmrun.runs.site import Setting, Site, log
from slurmrun.runs.state import tracking
from slurmrun.runs.state.directory import parse_report
from slurmrun.runs.state.run import Run
from slurmrun.transport import LoginRefusedError

_RETRY_DELAYS = (0.5, 1, 2, 4, 8)


class Reply(NamedTuple):
    """A part of the archive, made of the cluster's next round of facts."""

    make: Callable[[dict[str, str]], Iterable[bytes]]
    awaits_facts: bool = True


class _NoAnswerError(UnreachableError):
    """The link held, and Slurm was silent."""


def send(site: Site, function: str, replies: Sequence[Reply], advice: str, **settings: Setting) -> list[Run]:
    """A link that breaks is tried again, since the cluster knows a repeat by its id. One that never opened is not."""
    opened = threading.Event()
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            return _converse(site, function, replies, opened, settings)
        except UnreachableError as error:
            if isinstance(error, LoginRefusedError) or not opened.is_set():
                raise
            delay = next(delays, None) if site.cluster.profile.host and not isinstance(error, _NoAnswerError) else None
            if delay is None:
                raise UnreachableError(f"{error}\n{advice}") from None
            log.warning(f"{error}; trying again")
            time.sleep(delay)


def _converse(
    site: Site, function: str, replies: Sequence[Reply], opened: threading.Event, settings: dict[str, Setting]
) -> list[Run]:
    """A reply travels while the cluster gathers its next facts. Only the archive's end is the word to go on."""
    parts: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
    refusal: InputError | None = None
    archive = takewhile(lambda _: refusal is None, chain.from_iterable(iter(parts.get, None)))
    with site.start(function, (), archive, **settings) as stream:
        opened.set()
        source = as_file(stream)
        try:
            for reply in replies:
                if (facts := preflight.read_facts(source) if reply.awaits_facts else {}) is None:
                    break
                parts.put(reply.make(facts))
        except InputError as error:
            refusal = error
        finally:
            parts.put(None)
        if refusal:
            with suppress(UnreachableError):
                source.read()  # until the cluster has removed what it got
            raise refusal
        output = source.read()
    try:
        site.finish(stream)
    except UnreachableError as error:
        raise _NoAnswerError(error) from None
    return tracking.runs_of(site, parse_report(output))
