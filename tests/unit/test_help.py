"""What `--help` shows, and what it imports."""

import subprocess
import sys

from support.lab import invoke

from slurmrun.accelerators import ACCELERATORS


def test_a_new_accelerator_appears_in_the_help(monkeypatch):
    monkeypatch.setitem(ACCELERATORS, "photonic", ACCELERATORS["cpu"])
    assert "cpu or photonic." in " ".join(invoke("launch", "--help").stdout.split())


def test_the_list_of_commands_does_not_import_the_registries():
    argv = [sys.executable, "-X", "importtime", "-m", "slurmrun", "--help"]
    imported = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    assert "slurmrun.cli.options" in imported
    assert "slurmrun.accelerators" not in imported and "slurmrun.frameworks" not in imported
