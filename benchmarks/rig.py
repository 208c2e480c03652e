"""A throw-away sandbox for a benchmark."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path

from slurmrun.sandbox import Sandbox, Settings


@contextmanager
def sandbox(settings: Settings) -> Iterator[Sandbox]:
    folder = Path(tempfile.mkdtemp(prefix="slurmrun-bench-"))
    box = Sandbox(folder / "box")
    try:
        box.up(settings)
        yield box
    finally:
        box.down()
        shutil.rmtree(folder, ignore_errors=True)


def slurm(box: Sandbox, *argv: str) -> str:
    return subprocess.run(argv, env=environ | box.env(), check=True, capture_output=True, text=True).stdout


def until(condition: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark's job did not get there")
        time.sleep(0.05)
