"""A sandbox with accounting and a slow connection. All its nodes are in use, so new jobs stay pending."""

import enum
import shlex
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.command import Command
from benchmarks.helpers import relayed_ssh_config, slurm, support, until
from slurmrun.sandbox import Sandbox, Settings

HOST = "sandbox"
DELAY = 0.05
_COUNTED = ("squeue", "sacct")


class Link(enum.Enum):
    NEW = "WAN, new connection"
    OPEN = "WAN, connection open"
    LOCAL = "login node"


class Cluster:
    def __init__(self, box: Sandbox, relay: Any) -> None:
        self.box, self.relay, self.folder = box, relay, box.directory.parent
        self._calls = self.folder / "calls"
        self._blocker = ""
        # A login shell resets PATH, and not every tool has a setting to fix that.
        (box.home / ".bash_profile").write_text(f"export PATH={shlex.quote(str(box.bin))}:$PATH\n")
        for name in _COUNTED:
            first, rest = (box.bin / name).read_text().split("\n", 1)
            (box.bin / name).write_text(f"{first}\necho {name} >>{shlex.quote(str(self._calls))}\n{rest}")
        relayed = relayed_ssh_config(box, relay)
        master = f"ControlMaster auto\nControlPath {self.folder}/master\nControlPersist 1h\n"
        self.ssh_config(Link.NEW).write_text(relayed)
        self.ssh_config(Link.OPEN).write_text(master + relayed)

    def ssh_config(self, link: Link) -> Path:
        return self.folder / f"ssh_config.{link.name.lower()}"

    def ssh(self, link: Link, *arguments: str) -> Command:
        return Command(["ssh", "-F", self.ssh_config(link), HOST, *arguments], env=self.box.env())

    def new_folder(self, prefix: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=self.folder))

    def jobs(self) -> list[str]:
        """Return the ids of the tools' jobs. Each task of an array counts as a job."""
        return [job for job in slurm(self.box, "squeue", "-hr", "--format=%i").split() if job != self._blocker]

    def cancel_jobs(self) -> None:
        if jobs := self.jobs():
            slurm(self.box, "scancel", *jobs)
            until(lambda: not self.jobs())

    def settle(self) -> None:
        """Wait until accounting knows the pending jobs, and the controller has forgotten those that have ended."""
        waiting = set(self.jobs())
        tasks = ("sacct", "--noheader", "--allocations", "--parsable2", "--format=JobID")
        # Accounting has one line for the tasks of an array.
        until(lambda: _arrays(waiting) <= _arrays(slurm(self.box, *tasks).split()))
        until(lambda: not slurm(self.box, "squeue", "--noheader", "--states=CANCELLED,COMPLETED,FAILED"))

    def take_calls(self) -> Counter[str]:
        """How often squeue and sacct have run since the last call."""
        calls = Counter(self._calls.read_text().split() if self._calls.exists() else [])
        self._calls.unlink(missing_ok=True)
        return calls

    def occupy(self) -> None:
        options = [f"--nodes={len(self.box.nodes)}", "--exclusive", "--time=120", "--output=/dev/null", "--chdir=/"]
        self._blocker = slurm(self.box, "sbatch", "--parsable", *options, "--wrap=exec sleep infinity").strip()
        until(lambda: slurm(self.box, "squeue", "--noheader", "--states=RUNNING", f"--jobs={self._blocker}"))

    @contextmanager
    def free_nodes(self) -> Iterator[None]:
        """Let jobs run."""
        slurm(self.box, "scancel", self._blocker)
        try:
            yield
        finally:
            self.cancel_jobs()
            self.occupy()


@contextmanager
def busy_cluster() -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(prefix="slurmrun-bench-", ignore_cleanup_errors=True) as folder,
        support("accounting").sandbox(Path(folder, "box"), Settings(slurm_conf={"MinJobAge": 2})) as box,
        support("relay").Relay(box.ssh_port, DELAY) as relay,
    ):
        cluster = Cluster(box, relay)
        cluster.occupy()
        yield cluster  # The control masters end with the relay.


def _arrays(jobs: Iterable[str]) -> set[str]:
    return {job.partition("_")[0] for job in jobs}


def disk_use(folder: Path) -> int:
    """In bytes of whole blocks. A file with several names counts once."""
    return int(subprocess.check_output(["du", "-sk", folder], text=True).split()[0]) * 1024
