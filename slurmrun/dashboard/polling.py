"""One question to the cluster at a time for each thing shown, however many tabs ask, and none while no tab does."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import msgspec

from slurmrun.errors import SlurmrunError
from slurmrun.transport import LoginRefusedError

_PATIENCE = 1.5  # seconds that a request waits for a fresh answer, before it takes the last one
_OVERDUE = 30
_AFTER_REFUSED_LOGIN = 300  # sites ban an address that keeps failing
_KEPT = 48


class Reading(msgspec.Struct):
    """The last good answer. `stale` says that a newer one should have come, and `error` why it has not."""

    data: Any
    age_s: float | None
    stale: bool
    pending: bool
    error: str | None


class _Poll:
    def __init__(self) -> None:
        self.data: Any = None
        self.error: str | None = None
        self.answered: float | None = None
        self.due = 0.0
        self.idle = threading.Event()
        self.idle.set()


class Polls:
    def __init__(self) -> None:
        self._polls: dict[Hashable, _Poll] = {}
        self._lock = threading.Lock()
        self._sessions = threading.Semaphore(4)  # sshd allows ten on a connection
        self._refusal: tuple[float, str] = (0.0, "")

    def read(self, key: Hashable, ask: Callable[[], Any], every: float) -> Reading:
        with self._lock:
            poll = self._polls[key] = self._polls.pop(key, _Poll())  # to the end: the first is the least recently read
            if len(self._polls) > _KEPT:
                del self._polls[next(iter(self._polls))]
            if time.time() < self._refusal[0]:
                poll.error = self._refusal[1]
            elif poll.idle.is_set() and time.time() >= poll.due:
                poll.idle.clear()
                threading.Thread(target=self._refresh, args=(poll, ask, every), daemon=True).start()
        pending = not poll.idle.wait(_PATIENCE)
        age = None if poll.answered is None else time.time() - poll.answered
        overdue = pending and age is not None and age > every + _OVERDUE
        return Reading(poll.data, age, overdue or poll.error is not None, pending, poll.error)

    def expire(self) -> None:
        """After a launch or a cancellation, what is known is out of date."""
        with self._lock:
            for poll in self._polls.values():
                poll.due = 0.0

    def _refresh(self, poll: _Poll, ask: Callable[[], Any], every: float) -> None:
        began = time.time()
        try:
            with self._sessions:
                poll.data = ask()
            poll.error, poll.answered = None, time.time()
            every = max(every, min(2 * (time.time() - began), 30))  # A slow cluster is asked less often.
        except Exception as error:
            poll.error, every = str(error) or type(error).__name__, min(every, 5)
            if isinstance(error, LoginRefusedError):
                self._refusal = (time.time() + _AFTER_REFUSED_LOGIN, poll.error)
            elif not isinstance(error, SlurmrunError):
                logging.getLogger("slurmrun").exception("a poll failed")
        finally:
            poll.due = time.time() + every
            poll.idle.set()
