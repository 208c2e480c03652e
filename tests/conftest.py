import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from support import needs
from support.lab import Lab
from support.paths import TESTS

from slurmrun import home
from slurmrun.sandbox import Sandbox, SandboxError, Settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A suite started in the background ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Each test has a home of its own, and they share one download.
os.environ.setdefault("SLURMRUN_SANDBOX_PACKAGES", str(home.cache_dir() / "packages"))


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURMRUN_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SLURMRUN_CLUSTER", raising=False)


def _running_sandbox(settings):
    directory = Path(tempfile.mkdtemp(prefix="slurmrun-test-"))
    directory.chmod(0o755)
    box = Sandbox(directory / "box")
    try:
        try:
            box.up(settings)
        except SandboxError as error:
            needs.missing(f"a sandbox: {error}")
        yield box
    finally:
        box.down()
        shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture(scope="session")
def sandbox():
    yield from _running_sandbox(Settings())


@pytest.fixture
def lab(sandbox, tmp_path):
    """The shared sandbox over SSH, with a workdir that only this test uses."""
    with Lab(sandbox, tmp_path) as lab:
        yield lab


@pytest.fixture
def own_lab(tmp_path):
    """own_lab(**settings): a lab on a sandbox that this test may set up its own way, and break."""
    running = []

    def start(**settings):
        running.append(_running_sandbox(Settings(**settings)))
        return Lab(next(running[-1]), tmp_path)

    yield start
    for each in running:
        each.close()


def _folder(item):
    return item.path.relative_to(TESTS).parts[0]


def pytest_itemcollected(item):
    if {"sandbox", "own_lab"} & set(item.fixturenames):
        item.add_marker("sandbox")


def pytest_runtest_setup(item):
    if _folder(item) in ("unit", "runtime") and item.get_closest_marker("sandbox"):
        pytest.fail(f"a test in tests/{_folder(item)} must not use a sandbox; move it to tests/cluster", pytrace=False)
