"""verl's SFT trainer: conversations in parquet, torchrun in place of Ray, and the same merge."""

import re

from slurmrun.config.resolve import Resolved
from slurmrun.frameworks.arguments import overrides
from slurmrun.frameworks.base import Stage, Workload
from slurmrun.frameworks.own import refuse_interpreter
from slurmrun.frameworks.verl_common import TRACKER, VerlJob

MODULE = "verl.trainer.sft_trainer"


def is_chosen(resolved: Resolved) -> bool:
    return MODULE in (resolved.recipe.command or "").split()


def workload(resolved: Resolved) -> Workload:
    job = VerlJob(resolved, "sft", "model.path", {"data.train_files": "/train.parquet"})
    refuse_interpreter(resolved)
    command = re.sub(rf"(?<!\S)-m\s+{MODULE}(?!\S)", f"-m slurmrun_verl_sft {MODULE}", resolved.recipe.command or "")
    values = job.values | {"trainer": "sft"}
    train = Stage(
        "train",
        "frameworks/verl/verl_sft",
        True,
        command.strip(),
        overrides(job.args),
        values,
        modules=["frameworks/verl/slurmrun_verl_sft"],
    )
    return Workload(
        [*job.input_stages("frameworks/verl/verl_sft"), train, job.export_stage()],
        runtime=["launchers/torchrun", *job.runtime],
        programs=["frameworks/verl/verl_sft_data"] if job.prepares else [],
        modules=job.modules,
        env={"HYDRA_FULL_ERROR": "1"},
        settings=job.settings | {"zero_gradient": "stop"},
        step_pattern=r"step:[0-9]+ - ",
        tracker=TRACKER,
    )
