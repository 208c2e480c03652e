"""Run a whole process, and take its time and peak memory."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_NOT_INHERITED = ("SLURM", "SBATCH_", "SQUEUE_", "PYTHON", "SSH_")

# A child's peak memory starts at its parent's, and the relay's threads share our clock. So a small process measures.
_STOPWATCH = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - began
with open(sys.argv[1], "w") as file:
    print(seconds, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Failure(Exception):
    """A command failed, or did not do its work."""


@dataclass(frozen=True)
class Done:
    seconds: float
    peak_bytes: int
    stdout: str


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    cwd: Path = ROOT
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self, patience: int = 300) -> Done:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        with tempfile.TemporaryDirectory() as folder:
            reading, out, err = (Path(folder, name) for name in ("reading", "out", "err"))
            # Files, since reading a pipe would take the interpreter from the relay.
            with out.open("w") as stdout, err.open("w") as stderr:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _STOPWATCH, reading, *self.argv],
                    cwd=self.cwd,
                    env={**inherited, **self.env},
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            try:
                status = process.wait(patience)
            except subprocess.TimeoutExpired:
                raise Failure(f"no end after {patience} s: {shlex.join(map(str, self.argv))}") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if status:
                said = err.read_text(errors="replace").strip() or out.read_text(errors="replace").strip()
                raise Failure(f"exit {status}: {said[-2000:]}")
            seconds, peak_kib = reading.read_text().split()
            return Done(float(seconds), int(peak_kib) * 1024, out.read_text(errors="replace"))


def slurmrun(*arguments: str | Path, home: Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> Command:
    """That of this checkout, whichever is installed."""
    own = {"PYTHONPATH": str(ROOT), "SLURMRUN_HOME": str(home)}
    return Command([sys.executable, "-m", "slurmrun", *arguments], cwd, {**own, **(env or {})})
