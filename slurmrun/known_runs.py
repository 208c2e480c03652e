"""Caches the ids of the runs last seen on a cluster, for shell completion. A lost file or update does no harm."""

import re
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress

from slurmrun import home
from slurmrun.config.schema import Profile
from slurmrun.files import write_atomically

_KEPT = 200


class KnownRuns:
    def __init__(self, profile: Profile) -> None:
        # The key is the host and workdir, so that a profile's name and its path give the same runs.
        place = ascii((profile.host, profile.ssh_config, profile.workdir))
        self._path = home.cache_dir() / "runs" / f"{zlib.crc32(place.encode()):08x}"

    def ids(self) -> list[str]:
        """Return the ids, oldest first."""
        with suppress(OSError):
            if self._path.is_file():
                return re.findall(r"(?m)^[A-Za-z0-9][A-Za-z0-9._-]*$", self._path.read_text("ascii", "replace"))
        return []

    def add(self, ids: Sequence[str]) -> None:
        self.replace(list(dict.fromkeys([*self.ids(), *ids])))

    def drop(self, ids: Collection[str]) -> None:
        self.replace([each for each in self.ids() if each not in ids])

    def replace(self, ids: Sequence[str]) -> None:
        kept = list(ids[-_KEPT:])
        if kept != self.ids():
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                write_atomically(self._path, "".join(f"{each}\n" for each in kept).encode("ascii", "replace"))
