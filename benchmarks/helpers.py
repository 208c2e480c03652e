"""A temporary sandbox, and the other helpers that several benchmarks use."""

import importlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path
from typing import Any

from benchmarks.command import ROOT
from slurmrun.sandbox import Sandbox, Settings
from slurmrun.sandbox.processes import wait_until


def support(name: str) -> Any:
    """Import a module from tests/support."""
    if str(ROOT / "tests") not in sys.path:
        sys.path.append(str(ROOT / "tests"))
    return importlib.import_module(f"support.{name}")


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
    with support("relay").Relay(box.ssh_port) as relay:
        config, profile = box.directory.parent / "ssh_config", box.directory.parent / "relayed.yaml"
        config.write_text(relayed_ssh_config(box, relay))
        profile.write_text(box.profile.read_text().replace(str(box.ssh_config), str(config)))
        yield profile, relay


def relayed_ssh_config(box: Sandbox, relay: Any) -> str:
    return f"Port {relay.port}\nHostKeyAlias [127.0.0.1]:{box.ssh_port}\n{box.ssh_config.read_text()}"


def slurm(box: Sandbox, *argv: str) -> str:
    return subprocess.run(argv, env=environ | box.env(), check=True, capture_output=True, text=True).stdout


def until(condition: Callable[[], object], seconds: float = 300) -> None:
    if not wait_until(condition, seconds):
        raise TimeoutError(f"the benchmark's job did not reach the expected state in {seconds} s")
