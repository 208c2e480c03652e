"""Starting and stopping a sandbox for a test."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from slurmrun.sandbox import Sandbox, SandboxError
from support import needs


@contextlib.contextmanager
def public_folder():
    """A temporary folder that every account can read, unlike pytest's tmp_path."""
    folder = Path(tempfile.mkdtemp(prefix="slurmrun-test-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def started(box, settings):
    """Start this sandbox, and stop it afterwards. The test is skipped if the machine cannot run one."""
    try:
        try:
            box.up(settings)
        except SandboxError as error:
            needs.missing(f"a sandbox: {error}")
        yield box
    finally:
        box.down()


@contextlib.contextmanager
def running(settings):
    """A new sandbox in a temporary folder."""
    with public_folder() as folder, started(Sandbox(folder / "box"), settings) as box:
        yield box
