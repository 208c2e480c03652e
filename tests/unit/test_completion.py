"""Tab completion, in a real bash."""

import os
import re
import socket
import subprocess
import sys

import pytest
from support.commands import commands
from support.completion import tab
from support.lab import slurmrun

from slurmrun import home
from slurmrun.config.cluster import load_cluster
from slurmrun.known_runs import KnownRuns


def profile(name, text, runs=()):
    home.profile_path(name).parent.mkdir(parents=True, exist_ok=True)
    home.profile_path(name).write_text(text)
    if runs:
        KnownRuns(load_cluster(name).profile).add(runs)


@pytest.mark.slow  # Each Tab starts a new process.
def test_recipes_complete_to_built_in_names_and_files(tmp_path):
    (tmp_path / "my recipes").mkdir()
    for name in ("qwen3-t.yaml", "qwen3-t.txt", "my recipes/big.yaml"):
        (tmp_path / name).touch()
    tiny = "qwen3-tiny qwen3-tiny/torchrun-pretrain qwen3-tiny/verl-grpo qwen3-tiny/verl-sft"
    wanted = {
        "ren": "render",
        "launch --recipe qwen3-8b/verl-s": "launch --recipe qwen3-8b/verl-sft",
        "check --recipe=qwen3-8b/verl-s": "check --recipe=qwen3-8b/verl-sft",
        "recipes qwen3-t*": f"recipes {tiny} qwen3-t.yaml",
        "init -r qwen3-t*": f"init -r {tiny}",
        "render -r my": r"render -r my\ recipes/",
        r"render -r my\ recipes/": r"render -r my\ recipes/big.yaml",
        "launch -- cat qwen3-t.t": "launch -- cat qwen3-t.txt",
    }
    assert tab(tmp_path, *wanted) == list(wanted.values())


@pytest.mark.slow  # Each Tab starts a new process.
def test_runs_complete_for_the_selected_cluster_without_logging_in(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as login:
        host = f"host: ssh://127.0.0.1:{login.getsockname()[1]}\n"
        profile("east", f"{host}workdir: /east", ["old-east", "new-east"])
        profile("west", f"{host}workdir: /west", ["new-west"])
        profile("broken", "hots: [")
        wanted = {
            "queue --cluster w": "queue --cluster west",
            "cluster show e": "cluster show east",
            "status *": "status last new-east old-east",
            "wait new-east *": "wait new-east last old-east",
            "logs -c west n": "logs -c west new-west",
            f"why -c {home.profile_path('west')} n": f"why -c {home.profile_path('west')} new-west",
            "resume --cluster=west --set a=b --time 1:00 n": "resume --cluster=west --set a=b --time 1:00 new-west",
            "launch --after o": "launch --after old-east",
            "shell o": "shell old-east",
            "shell last -- o": "shell last -- o",
            "rm -c broken *": "rm -c broken last",
            "rm -c absent *": "rm -c absent last",
        }
        assert tab(tmp_path, *wanted, SLURMRUN_CLUSTER="east") == list(wanted.values())
        login.setblocking(False)
        with pytest.raises(BlockingIOError):
            login.accept()


def test_every_parameter_that_names_a_run_a_recipe_or_a_cluster_completes():
    profile("east", "{}")
    first = {"run": "last", "runs": "last", "after": "last", "recipe": "qwen3-8b", "cluster": "east"}
    for path, command in commands():
        context = command.make_context("slurmrun", [], resilient_parsing=True)
        for parameter in (each for each in command.params if each.name in first):
            assert [item.value for item in parameter.shell_complete(context, "")][:1] == [first[parameter.name]], path


def test_zsh_suggestions_include_the_option_name():
    profile("east", "{}")
    asked = {"_SLURMRUN_COMPLETE": "zsh_complete", "COMP_WORDS": "slurmrun queue --cluster=e", "COMP_CWORD": "2"}
    assert slurmrun("queue", env=os.environ | asked).stdout.split() == ["plain", "--cluster=east", "_"]


def test_only_the_newest_runs_are_remembered():
    known = KnownRuns(load_cluster().profile)
    known.replace([f"run-{number}" for number in range(10_000)])
    known.add(["run-9999", "new"])
    assert known.ids() == [*(f"run-{number}" for number in range(9801, 10_000)), "new"]


def test_render_loads_nothing_for_completion():
    argv = [sys.executable, "-X", "importtime", "-m", "slurmrun", "render", "-r", "qwen3-8b"]
    loaded = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    assert re.findall(r"slurmrun.cli.options|completion|known_runs", loaded) == ["slurmrun.cli.options"]
