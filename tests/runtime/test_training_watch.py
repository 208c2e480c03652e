"""How the script counts a trainer's first steps."""

import pytest

from slurmrun import quoting
from slurmrun.frameworks.megatron.steps import FORMAT as MEGATRON
from slurmrun.frameworks.verl.steps import FORMAT as VERL

from .sourced import output

VERL_LOG = """step:4 - val-core/a/acc/mean@1:0.5
(Task pid=1) step:5 - actor/grad_norm:np.float64(0.0) - timing_s/step:np.float64(10.5) - a:1
step:6 - actor/grad_norm:0.01 - timing_s/step:20
"""
MEGATRON_LOG = """ iteration 6/ 100 | elapsed time per iteration (ms): 1000.0 | number of skipped iterations:   2 |
 iteration 8/ 100 | elapsed time per iteration (ms): 2000.0 | grad norm: 0.000 | number of skipped iterations:   0 |
 validation loss at iteration 8 | lm loss value: 1.0 |
 iteration 10/ 100 | elapsed time per iteration (ms): 3000.0 | grad norm: 0.5 | number of skipped iterations:   0 |
"""


@pytest.mark.parametrize(
    ("step_format", "log", "counts"),
    [(VERL, VERL_LOG, "2 1 30"), (MEGATRON, MEGATRON_LOG, "2 1 12"), (VERL, "", "0 0 0")],
    ids=["verl", "megatron", "empty"],
)
def test_steps_without_a_gradient_and_their_time_are_counted(tmp_path, step_format, log, counts):
    (tmp_path / "train.0.log").write_text(log)
    settings = " ".join(f"sr_{name}={quoting.bash(value)}" for name, value in step_format.settings.items())
    code = f"{settings} sr_logs=. sr_checkpoint=4; training::count_steps"
    assert output(["frameworks/common/training"], code, cwd=tmp_path) == f"{counts}\n"
