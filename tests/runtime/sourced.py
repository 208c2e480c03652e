"""Runs the runtime's functions as a job does, under `set -u`, but without a job."""

import os
import subprocess

from slurmrun.home import TEMPLATES
from slurmrun.plan.parts import CORE

# Set this variable to run the tests with another bash, such as version 4.2.
BASH = os.environ.get("SLURMRUN_TEST_BASH", "/bin/bash")


def bash(files, code, *arguments, **options):
    """Source the core and these files under templates/, and then run the code."""
    sources = "".join(f'source "$0/{name}.sh"; ' for name in ("runtime/defaults", *CORE, *files))
    argv = [BASH, "-uc", sources + code, TEMPLATES, *arguments]
    return subprocess.run(argv, **{"capture_output": True, "text": True, "timeout": 60} | options)


def output(files, code, *arguments, **options):
    done = bash(files, code, *arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
