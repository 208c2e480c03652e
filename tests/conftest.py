import contextlib
import os
import signal

import pytest
from hypothesis import settings
from support import sandboxes
from support.lab import Lab
from support.paths import TESTS

from slurmrun import home
from slurmrun.sandbox import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A suite started in the background ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Each test has its own SLURMRUN_HOME, but all of them share the downloaded Debian packages.
os.environ.setdefault("SLURMRUN_SANDBOX_PACKAGES", str(home.cache_dir() / "packages"))


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURMRUN_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SLURMRUN_CLUSTER", raising=False)


@pytest.fixture(scope="session")
def sandbox():
    with sandboxes.running(Settings()) as box:
        yield box


@pytest.fixture
def lab(sandbox, tmp_path):
    """The shared sandbox over SSH, with a workdir that only this test uses."""
    with Lab(sandbox, tmp_path) as lab:
        yield lab


@pytest.fixture
def own_lab(tmp_path):
    """own_lab(**settings) starts a separate sandbox, which this test may configure and break."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: Lab(stack.enter_context(sandboxes.running(Settings(**settings))), tmp_path)


def _folder(item):
    return item.path.relative_to(TESTS).parts[0]


def pytest_itemcollected(item):
    if {"sandbox", "own_lab"} & set(item.fixturenames):
        item.add_marker("sandbox")


def pytest_runtest_setup(item):
    if _folder(item) in ("unit", "runtime") and item.get_closest_marker("sandbox"):
        pytest.fail(f"a test in tests/{_folder(item)} must not use a sandbox; move it to tests/cluster", pytrace=False)


def pytest_collection_modifyitems(items):
    """Start the longest file first. If it is left to the end, all workers run PyTorch at once on too few cores."""
    items.sort(key=lambda item: item.path.name != "test_training_survives_faults.py")
