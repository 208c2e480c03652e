"""Skip a test if the machine lacks something that it needs. If the variable CI is set, fail the test instead."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


def modules(*names):
    for name in names:
        if importlib.util.find_spec(name) is None:
            missing(f"the Python package {name}")


def unpacked(name, version):
    """The folder where scripts/test has unpacked this version of a package, beside the installed one."""
    folder = Path(sys.prefix, f"{name}-{version}")
    if not (folder / name).is_dir():
        missing(f"{name} {version} (pip install --no-deps --target {folder} {name}=={version})")
    return folder


def isolated_network(why):
    if not os.environ.get("SLURMRUN_TEST_ISOLATED"):
        missing(f"scripts/isolated, {why}")


def root(why):
    if os.geteuid() != 0:
        missing(f"root, {why}")
