"""verl: parquet data, training on Ray, and a merge into a Hugging Face model."""

from typing import Any

from slurmrun import quoting
from slurmrun.errors import InputError
from slurmrun.frameworks import verl_sft
from slurmrun.frameworks.arguments import Variable, flags, overrides
from slurmrun.frameworks.base import Stage, Workload, refuse_args, stage_args
from slurmrun.spec.layers import merge
from slurmrun.spec.reader import Layer
from slurmrun.spec.resolve import Resolved

# The one that the NVIDIA images are given: they come with verl's dependencies, but not verl.
RELEASE = "0.9.1"
_DATA_KEYS = {"data.train_files": "/train.parquet", "data.val_files": "/test.parquet"}
_ONLY_AT_THE_END = 1_000_000_000  # verl saves its last step only if the interval is positive
_MANAGED = {
    "trainer.default_local_dir": "checkpoints go to checkpoints/ under `output`; set that",
    "trainer.nnodes": "this follows the allocation; set resources.nodes",
    "trainer.n_gpus_per_node": "this follows the allocation; set resources.devices",
    "ray_kwargs.ray_init.num_cpus": "Ray refuses this when it joins a running cluster; set resources.cpus",
}
_ASCEND_ENV = {
    "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES": "1",
    "HCCL_HOST_SOCKET_PORT_RANGE": "auto",
    "HCCL_NPU_SOCKET_PORT_RANGE": "auto",
    "HCCL_CONNECT_TIMEOUT": "3600",
    "HCCL_EXEC_TIMEOUT": "3600",
    "HCCL_ASYNC_ERROR_HANDLING": "0",
    "TASK_QUEUE_ENABLE": "1",
}


def workload(resolved: Resolved) -> Workload:
    recipe = resolved.recipe
    if resolved.accelerator == "cpu" or not recipe.resources.devices:
        raise InputError("verl needs accelerators: set resources.devices, and --accelerator ascend or nvidia")
    refuse_args(resolved, _MANAGED)
    # Whatever its name: a cluster without internet has verl's image as a file.
    in_image = recipe.image and resolved.cluster.profile.container != "none"
    installs = RELEASE if in_image and resolved.accelerator == "nvidia" else None
    if verl_sft.is_chosen(resolved):
        return verl_sft.workload(resolved, _trainer_args(resolved), installs)
    given = {key.lstrip("+~") for key in recipe.args}
    derived = {key: value for key, value in _derived_args(resolved).items() if key not in given}
    prepares = not derived.keys().isdisjoint(_DATA_KEYS)
    values = {"prepares": prepares, "model": "actor_rollout_ref.model.path" in derived, "installs": installs}
    args, command = derived | recipe.args, recipe.command.strip() if recipe.command else None
    extra = stage_args(resolved, "evaluate")
    stages = [
        Stage("data", "verl", shared_inputs=["sr_dataset"], arguments=flags(stage_args(resolved, "data"))),
        _evaluation("base", command, args, extra, values),
        Stage("train", "verl", True, command, overrides(args), values | {"saves": _saves(resolved)}),
        Stage("export", "verl", arguments=flags(stage_args(resolved, "export")), values={"installs": installs}),
        _evaluation("trained", command, args, extra, values),
    ]
    return Workload(
        stages if prepares else stages[1:],
        runtime=["ray", "polling", "models", "verl", "verl_ray", *(["verl_install"] if installs else [])],
        programs=["verl_data"] if prepares else [],
        env={"HYDRA_FULL_ERROR": "1", "RAY_DEDUP_LOGS": "0"}
        | (_ASCEND_ENV if resolved.accelerator == "ascend" else {}),
        uses_ray=True,
        step_pattern=r"step:[0-9]+ - |Training Progress: +[0-9]+%[^/]*/",
        tracker="latest_checkpointed_iteration.txt",
    )


def _evaluation(
    subject: str, command: str | None, train: dict[str, Any], extra: dict[str, Any], values: dict[str, Any]
) -> Stage:
    # Without val_before_train, verl ignores val_only and trains.
    fixed: dict[str, Any] = {"trainer.val_only": True, "trainer.val_before_train": True}
    if subject == "base":
        fixed["trainer.resume_mode"] = "disable"
    else:
        fixed |= {
            "trainer.resume_mode": "resume_path",
            "trainer.resume_from_path": Variable("sr_output", "/checkpoints/global_step_$sr_checkpoint"),
            "trainer.del_local_ckpt_after_load": False,
        }
    fixed["trainer.logger"] = ["console"]  # where the scores are read from
    args = merge([Layer({"args": part}) for part in (train, extra, fixed)], hydra=True).data["args"]
    name = "evaluate-base" if subject == "base" else "evaluate"
    values = values | {"subject": subject}
    runtime = ["scores", "verl_scores"]
    return Stage(name, "verl_evaluate", True, command, overrides(args), values, runtime=runtime, switch="evaluate")


def _saves(resolved: Resolved) -> bool:
    """Whether training that ends well must have left a checkpoint."""
    args = {key.lstrip("+"): str(value).lower() for key, value in resolved.recipe.args.items()}
    interval = args.get("trainer.save_freq", "1")
    return args.get("trainer.val_only") != "true" and interval.isdigit() and int(interval) > 0


def _trainer_args(resolved: Resolved) -> dict[str, Any]:
    recipe = resolved.recipe
    return {
        "hydra.run.dir": Variable("sr_logs", "/hydra"),
        "trainer.default_local_dir": Variable("sr_output", "/checkpoints"),
        "trainer.device": "npu" if resolved.accelerator == "ascend" else "cuda",
        "trainer.experiment_name": quoting.hydra_literal(recipe.name or "run"),
        "trainer.logger": ["console"],
        "trainer.n_gpus_per_node": recipe.resources.devices,
        "trainer.nnodes": recipe.resources.nodes,
        "trainer.project_name": "slurmrun",
        "trainer.resume_mode": "auto",
        "trainer.save_freq": recipe.checkpoints.every or _ONLY_AT_THE_END,
    }


def _derived_args(resolved: Resolved) -> dict[str, Any]:
    recipe, args = resolved.recipe, _trainer_args(resolved)
    if recipe.model:
        args["actor_rollout_ref.model.path"] = Variable("sr_model")
    if recipe.dataset:
        args |= {key: Variable("sr_shared_data", suffix) for key, suffix in _DATA_KEYS.items()}
    return args
