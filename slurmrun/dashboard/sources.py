"""The clusters that a page can select: the user's profiles, and the one that the dashboard was started with."""

import threading

from slurmrun.client import Client
from slurmrun.dashboard.polling import Polls
from slurmrun.errors import InputError
from slurmrun.metrics.model import Metrics
from slurmrun.profiles import clusters, show_cluster


class Source:
    def __init__(self, profile: str | None) -> None:
        self.profile, self.client, self.polls = profile, Client(profile), Polls()
        self._metrics_cache = threading.Lock()

    def metrics(self, *runs: str) -> list[Metrics]:
        with self._metrics_cache:
            return self.client.metrics(*runs) if runs else []


class Sources:
    def __init__(self, first: str | None) -> None:
        self._first: str = show_cluster(first)["name"]
        self._open = {self._first: Source(first)}
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        return list(dict.fromkeys([self._first, *(each["name"] for each in clusters())]))

    def get(self, name: str) -> Source:
        with self._lock:
            if name not in self._open:
                if name not in self.names():  # `Client` also accepts a path, which a page must not choose.
                    raise InputError(f"no cluster is named {name!r}")
                self._open[name] = Source(name)
            return self._open[name]

    def close(self) -> None:
        for source in self._open.values():
            source.client.close()
