"""When the script breaks another job's lock."""

import pytest
from support.printed import COMPLAINT

from .sourced import bash


@pytest.mark.parametrize(
    ("answer", "is_dead"), [(COMPLAINT, False), ("echo RUNNING 0", False), ("echo FAILED 0", True)]
)
def test_a_lock_is_broken_only_if_slurm_says_that_its_job_has_ended(answer, is_dead):
    script = f'squeue() ({answer}); lock::is_dead "7 0"'
    assert bash(["runtime/lock"], script).returncode == (0 if is_dead else 1)
