"""Every file that a sandbox owns, and the record of how it was started."""

import contextlib
import json
import re
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from slurmrun.files import write_atomically

CLUSTER = "sandbox"
_LINKS = Path("/tmp")  # not TMPDIR, which may be long
_LINK_NAME = re.compile(r"(slurmrun-)?[0-9a-f]+")


class Layout:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.workdir = directory / "work"
        self.home = directory / "home"
        self.bin = directory / "bin"
        self.profile = directory / "cluster.yaml"
        self.ssh_config = directory / "ssh_config"
        self.lock = directory / "lock"
        self.last_job_id = directory / "last-job-id"
        # Each start creates these again.
        self.daemons = directory / "daemons"
        self.record = self.daemons / "record.json"
        self.slurm_conf = self.daemons / "slurm.conf"
        self.hosts = self.daemons / "hosts"
        self.libexec = self.daemons / "libexec"
        self.logs = self.daemons / "logs"
        self.pids = self.daemons / "pids"
        self.empty = self.daemons / "empty"

    def output(self, daemon: str) -> Path:
        return self.logs / f"{daemon}.out"

    def link(self, target: Path, prefix: str, digits: int) -> Path:
        """Create a link to `target` with a short, simple path. The path of a socket is limited to 107 bytes."""
        while True:
            link = _LINKS / (prefix + secrets.token_hex(digits)[:digits])
            try:
                link.symlink_to(target)
            except FileExistsError:
                continue
            return link

    def remove_links(self) -> None:
        """Links are found by their target, because the directory may be gone and a name may have been reused."""
        for link in _LINKS.iterdir():
            if _LINK_NAME.fullmatch(link.name):
                with contextlib.suppress(OSError):
                    if link.readlink() in (self.daemons, self.empty):
                        link.unlink()


@dataclass(frozen=True)
class Daemon:
    argv: list[str]
    env: dict[str, str]
    listens: str
    """HOST:PORT, or the path of a socket."""


@dataclass(frozen=True)
class Record:
    """Lets any later process inspect the sandbox and restart its daemons."""

    nodes: list[str]
    ssh_port: int
    link: str
    daemons: dict[str, Daemon]

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self), indent=1).encode())

    @classmethod
    def load(cls, path: Path) -> "Record | None":
        try:
            fields = json.loads(path.read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return cls(**{**fields, "daemons": {name: Daemon(**daemon) for name, daemon in fields["daemons"].items()}})
