"""Start a sandbox's processes, find them among all other processes, and kill them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from slurmrun.sandbox.errors import SandboxError
from slurmrun.sandbox.layout import CLUSTER, Daemon, Layout

_KEEPER = Path(__file__).with_name("keeper.py")


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    name: str
    started: str
    """Clock ticks since boot. Together with the pid it identifies one process, even if the pid is reused."""

    @classmethod
    def read(cls, pid: int) -> "Process | None":
        head, _, tail = _proc(pid, "stat").rpartition(")")
        fields = tail.split()
        # A zombie with several threads has lost only its first one, and still holds its sockets.
        if not fields or (fields[0] in "ZX" and int(fields[17]) <= 1):
            return None
        return cls(pid, int(fields[1]), head.partition("(")[2], fields[19])

    def alive(self) -> bool:
        now = Process.read(self.pid)
        return now is not None and now.started == self.started

    def send(self, number: int) -> None:
        if self.alive():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return True


class Processes:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def start(self, name: str, daemon: Daemon) -> None:
        layout = self._layout
        with layout.output(name).open("a") as output:
            subprocess.run(
                [sys.executable, "-I", "-S", str(_KEEPER), str(layout.directory), name, str(layout.pids / name)],
                input=json.dumps([daemon.argv, daemon.env]).encode(),
                stdout=output,
                stderr=output,
                cwd=layout.logs,
                umask=0o022,
            )

    def daemon(self, name: str) -> Process | None:
        try:
            pid, started, boot = (self._layout.pids / name).read_text().split()
        except (FileNotFoundError, ValueError):
            return None
        process = Process.read(int(pid))
        same_boot = boot == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return process if process and same_boot and process.started == started else None

    def stop(self, name: str) -> None:
        """Stop only the daemon, and give it time to save its state."""
        if process := self.daemon(name):
            process.send(signal.SIGTERM)
            if not wait_until(lambda: not process.alive(), 10):
                process.send(signal.SIGKILL)
                wait_until(lambda: not process.alive(), 10)

    def owned(self) -> dict[Process, str]:
        """Map each process of the sandbox to the name of the daemon that it descends from."""
        table = {p.pid: p for entry in os.listdir("/proc") if entry.isdigit() and (p := Process.read(int(entry)))}
        children = defaultdict(list)
        for process in table.values():
            children[process.parent].append(process)
        roots = [(process, name) for process in table.values() if (name := self._daemon_of_keeper(process))]
        # The other roots find the processes that remain after a keeper was killed.
        roots += [(daemon, file.name) for file in self._layout.pids.glob("*") if (daemon := self.daemon(file.name))]
        for process in table.values():
            parent = table.get(process.parent)
            if node := self._node_of(process):
                roots.append((parent if parent and parent.name.startswith("slurmstepd") else process, node))
        roots += [(process, "slurmstepd") for process in table.values() if self._is_step(process)]
        owned: dict[Process, str] = {}
        for root, name in roots:
            pending = [root]
            while pending:
                process = pending.pop()
                if process not in owned:
                    owned[process] = name
                    pending += children[process.pid]
        return owned

    def of_jobs(self, nodes: tuple[str, ...]) -> list[Process]:
        return [
            process
            for process, name in self.owned().items()
            if name in nodes
            and not process.name.startswith(("slurmd", "slurmstepd"))
            and not self._daemon_of_keeper(process)
        ]

    def kill(self, name: str | None = None) -> None:
        """Kill the daemon `name` and its descendants, or every process of the sandbox if `name` is None."""

        def none_left() -> bool:
            left = [p for p, owner in self.owned().items() if name in (None, owner) and p.pid != os.getpid()]
            # Keepers are killed last, so that a process that forks in the meantime is still found below one.
            to_kill = [process for process in left if not self._daemon_of_keeper(process)] or left
            # Stop them all first, so that none can report the death of another.
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in to_kill:
                    process.send(number)
            return not left

        if not wait_until(none_left, 30):
            pids = " ".join(str(process.pid) for process, owner in self.owned().items() if name in (None, owner))
            raise SandboxError(f"could not kill these processes of the sandbox: {pids}")

    def _daemon_of_keeper(self, process: Process) -> str | None:
        """A keeper's command line names its sandbox, so it is found even when the directory was deleted."""
        argv = _proc(process.pid, "cmdline").split("\0")
        ours = len(argv) == 8 and argv[3].endswith("/sandbox/keeper.py") and argv[4] == str(self._layout.directory)
        return argv[5] if ours else None

    def _is_step(self, process: Process) -> bool:
        """A slurmstepd can outlive its job, and overwrites its environment. So it is identified by its folder."""
        if not process.name.startswith("slurmstepd"):
            return False
        try:
            return os.readlink(f"/proc/{process.pid}/cwd").removesuffix(" (deleted)") == str(self._layout.logs)
        except OSError:  # the process has ended, or belongs to another user
            return False

    def _node_of(self, process: Process) -> str | None:
        """Return the node of a job's process. SLURM_CONF is not enough: a shell that uses the sandbox has it too."""
        environ = dict(entry.partition("=")[::2] for entry in _proc(process.pid, "environ").split("\0"))
        node = environ.get("SLURMD_NODENAME")
        ours = environ.get("SLURM_CLUSTER_NAME") == CLUSTER and environ.get("SLURM_CONF") == str(
            self._layout.slurm_conf
        )
        return node if ours else None


def _proc(pid: int, file: str) -> str:
    try:
        with open(f"/proc/{pid}/{file}", "rb") as stream:
            return os.fsdecode(stream.read())
    except OSError:  # the process has ended, or belongs to another user
        return ""
