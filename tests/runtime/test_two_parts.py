"""A script's --help, and `slurmrun render --split`."""

import json
import os
import subprocess

import pytest
from support.lab import slurmrun

from .sourced import BASH

# A user's command can contain a line that looks like the start of the runtime.
COMMAND = "# ==== step 1\ntrue"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two parts")
    (folder / "job.yaml").write_text(json.dumps({"framework": "shell", "command": COMMAND}))
    env = os.environ | {"SLURMRUN_HOME": str(folder / "home")}
    for options in (["-o", "whole.sbatch"], ["--split", "new/split"]):
        assert slurmrun("render", "--recipe", "job.yaml", *options, cwd=folder, env=env).stdout == ""
    return folder


def run(script, *arguments):
    return subprocess.run([BASH, script, *arguments], capture_output=True, text=True, env={"PATH": os.defpath})


def test_the_two_files_are_the_script_and_a_loader(folder):
    job, runtime = ((folder / "new/split" / name).read_text() for name in ("job.sbatch", "runtime.sh"))
    before_loader, _, loader = job.rpartition("# ==== ")
    assert before_loader + runtime == (folder / "whole.sbatch").read_text()
    assert runtime.startswith("# ====") and COMMAND in before_loader and len(loader.splitlines()) < 20


@pytest.mark.parametrize("script", ["whole.sbatch", "new/split/job.sbatch"])
def test_help_prints_the_header_and_does_nothing_else(folder, script):
    done = run(folder / script, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    header = (folder / "new/split/runtime.sh").read_text().partition("\n\n")[0]
    assert done.stdout.splitlines() == [line[2:] for line in header.splitlines()]
    for title in ("Call tree", "Roles", "Slurm commands", "Where it writes", "Ports", "What it kills"):
        assert f"\n{title}" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "submit it with sbatch"),
        (("--nodes",), "there is no role --nodes"),
        (("--node",), "the job starts the role --node itself"),
        (("--upload",), "this job has no upload setting"),
    ],
)
def test_a_wrong_call_is_explained(folder, arguments, message):
    done = run(folder / "whole.sbatch", *arguments)
    assert done.returncode == 1 and message in done.stderr and len(done.stderr.splitlines()) == 1


def test_split_and_output_exclude_each_other(tmp_path):
    done = slurmrun("render", "-r", "qwen3-8b", "--split", "a", "-o", "b", cwd=tmp_path, status=2)
    assert "either --output or --split" in done.stderr and not {"a", "b"} & set(os.listdir(tmp_path))
