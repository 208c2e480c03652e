"""verl's step line: `step:3 - actor/pg_loss:0.01 - critic/rewards/mean:0.5`."""

import re

from slurmrun.frameworks.steps import COUNT, NUMBER, PlannedSteps, StepFormat, StepLine, named_numbers


class VerlSteps(StepFormat, frozen=True):
    def read(self, line: str) -> StepLine | PlannedSteps | None:
        if match := re.search(rf"(?<![\w/])step:{COUNT} - (.*)", line):
            # A value may be written as np.float64(0.5).
            values = named_numbers(rf"(.+):(?:[\w.]+\()?({NUMBER})\)?(?: .*)?", match[2].split(" - "))
            return StepLine(int(match[1]), None, values)
        if match := re.search(f"Total training steps: {COUNT}", line):
            return PlannedSteps(int(match[1]), is_exact=True, has_epoch_bars=False)
        if match := re.search(f"Total steps: {COUNT}, num_warmup_steps", line):
            # This counts the optimizer's steps, and one training step may have several.
            return PlannedSteps(int(match[1]), is_exact=False, has_epoch_bars=True)
        return None


FORMAT = VerlSteps(
    pattern="step:[0-9]+ - ",
    plan_pattern="Total (training )?steps: ",
    bar_title="Training Progress: +",
    counts_across_epochs=True,
    headline={
        "loss": ["actor/pg_loss"],
        "reward": ["critic/rewards/mean", "critic/score/mean"],
        "validation": ["val-core/.*/(acc|reward)/mean@1", "val-core/.*"],
        "throughput": ["perf/throughput"],
        "mfu": ["perf/mfu/actor"],
    },
    step_time={"timing_s/step": 1, "perf/time_per_step": 1},
    logs_every_step=True,
    gradient_norm="(actor|train)/grad_norm",
)
