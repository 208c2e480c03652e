"""Skip a test on a machine that lacks what it needs; where CI is set, fail it instead."""

import importlib.util
import os
import shutil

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


def root(why):
    if os.geteuid() != 0:
        missing(f"root, {why}")
