"""verl's SFT trainer: conversations in parquet, torchrun in place of Ray, and the same merge."""

from typing import Any

from slurmrun.frameworks.arguments import Variable, flags, overrides
from slurmrun.frameworks.base import Stage, Workload, stage_args
from slurmrun.frameworks.own import refuse_interpreter
from slurmrun.spec.resolve import Resolved

MODULE = "verl.trainer.sft_trainer"


def is_chosen(resolved: Resolved) -> bool:
    return MODULE in (resolved.recipe.command or "").split()


def workload(resolved: Resolved, derived: dict[str, Any], installs: str | None) -> Workload:
    """`derived` holds the arguments that all of verl's trainers take."""
    recipe = resolved.recipe
    refuse_interpreter(resolved)
    if recipe.model:
        derived = derived | {"model.path": Variable("sr_model")}
    if recipe.dataset:
        derived = derived | {"data.train_files": Variable("sr_shared_data", "/train.parquet")}
    given = {key.lstrip("+~") for key in recipe.args}
    derived = {key: value for key, value in derived.items() if key not in given}
    prepares = "data.train_files" in derived
    values = {"trainer": "sft", "installs": installs, "prepares": prepares, "model": "model.path" in derived}
    stages = [
        Stage("data", "verl_sft", shared_inputs=["sr_dataset"], arguments=flags(stage_args(resolved, "data"))),
        Stage("train", "verl_sft", True, (recipe.command or "").strip(), overrides(derived | recipe.args), values),
        Stage("export", "verl", arguments=flags(stage_args(resolved, "export")), values={"installs": installs}),
    ]
    return Workload(
        stages if prepares else stages[1:],
        runtime=["torchrun", "models", "verl", *(["verl_install"] if installs else [])],
        programs=["verl_sft_data"] if prepares else [],
        env={"HYDRA_FULL_ERROR": "1"},
        step_pattern=r"step:[0-9]+ - ",
        tracker="latest_checkpointed_iteration.txt",
    )
