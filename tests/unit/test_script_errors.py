"""Every test with a `lab` fails if the batch script used an undefined name. This is the search that finds them."""

import subprocess

import pytest
from support.lab import script_errors


@pytest.mark.parametrize(
    ("code", "log", "is_reported"),
    [
        ("echo $sr_typo", "slurmrun.log", True),
        ("echo $sr_typo", "train.0.log", True),
        ("echo $SLURM_TYPO", "train.0.log", True),
        ("echo $TYPO", "slurmrun.log", True),
        ("restart::typo", "slurm.log", True),
        ("echo $USERS_TYPO", "train.0.log", False),
        ("users-typo", "train.0.log", False),
    ],
)
def test_undefined_names_of_the_script_are_found_but_not_those_of_the_user(tmp_path, code, log, is_reported):
    (tmp_path / "job.sbatch").write_text(f"set -u\n{code}\n")
    with (tmp_path / log).open("w") as file:
        subprocess.run(["bash", tmp_path / "job.sbatch"], stderr=file, env={"LC_ALL": "C"})
    assert bool(script_errors(tmp_path)) == is_reported
