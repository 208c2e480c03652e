"""When the script breaks another job's lock."""

import subprocess

import pytest
from support.printed import COMPLAINT

from slurmrun.home import TEMPLATES


@pytest.mark.parametrize(
    ("answer", "is_dead"), [(COMPLAINT, False), ("echo RUNNING 0", False), ("echo FAILED 0", True)]
)
def test_a_lock_is_broken_only_on_slurms_word(answer, is_dead):
    script = f'source answers.sh; source lock.sh; squeue() ({answer}); lock::is_dead "7 0"'
    assert subprocess.run(["bash", "-c", script], cwd=TEMPLATES / "runtime").returncode == (0 if is_dead else 1)
