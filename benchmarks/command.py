"""Run a process, and measure its time and peak memory."""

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

# A small separate process measures: a child inherits its parent's peak memory, and the relay's threads would delay us.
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
class Measurement:
    seconds: float
    peak_bytes: int
    stdout: str


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    cwd: Path = ROOT
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self, timeout: int = 300) -> Measurement:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        with tempfile.TemporaryDirectory() as folder:
            reading, out, err = (Path(folder, name) for name in ("reading", "out", "err"))
            # Use files, because reading from a pipe would slow down the relay's threads.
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
                status = process.wait(timeout)
            except subprocess.TimeoutExpired:
                raise Failure(f"timed out after {timeout} s: {shlex.join(map(str, self.argv))}") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if status:
                output = err.read_text(errors="replace").strip() or out.read_text(errors="replace").strip()
                raise Failure(f"exit {status}: {output[-2000:]}")
            seconds, peak_kib = reading.read_text().split()
            return Measurement(float(seconds), int(peak_kib) * 1024, out.read_text(errors="replace"))


def slurmrun(*arguments: str | Path, home: Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> Command:
    """Return a command that runs the slurmrun of this checkout, even if another is installed."""
    own = {"PYTHONPATH": str(ROOT), "SLURMRUN_HOME": str(home)}
    return Command([sys.executable, "-m", "slurmrun", *arguments], cwd, {**own, **(env or {})})
