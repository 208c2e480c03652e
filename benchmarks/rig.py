"""A throw-away sandbox for a benchmark."""

import runpy
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path
from typing import Any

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


@contextmanager
def relayed_profile(box: Sandbox) -> Iterator[tuple[Path, Any]]:
    """A profile that reaches the sandbox through the tests' relay, which counts the bytes."""
    relay_class = runpy.run_path(str(Path(__file__).parent.parent / "tests/support/relay.py"))["Relay"]
    with relay_class(box.ssh_port) as relay:
        config, profile = box.directory.parent / "ssh_config", box.directory.parent / "relayed.yaml"
        config.write_text(f"Port {relay.port}\nHostKeyAlias [127.0.0.1]:{box.ssh_port}\n{box.ssh_config.read_text()}")
        profile.write_text(box.profile.read_text().replace(str(box.ssh_config), str(config)))
        yield profile, relay


def slurm(box: Sandbox, *argv: str) -> str:
    return subprocess.run(argv, env=environ | box.env(), check=True, capture_output=True, text=True).stdout


def until(condition: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark's job did not get there")
        time.sleep(0.05)
