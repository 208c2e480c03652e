"""What MindSpeed-LLM and MindSpeed-MM have in common: how training starts, resumes and saves."""

from typing import Any

from msgspec.structs import replace

from slurmrun import quoting
from slurmrun.config.resolve import Resolved
from slurmrun.frameworks.arguments import Variable, flags
from slurmrun.frameworks.launchers import TORCHRUN
from slurmrun.frameworks.workload import Stage, with_export_check

TRACKER = "latest_checkpointed_iteration.txt"
RUNTIME = [
    *TORCHRUN.runtime,
    "frameworks/common/models",
    "frameworks/mindspeed/common",
    "frameworks/common/training",
]


def saving_args(resolved: Resolved) -> dict[str, Any]:
    recipe = resolved.recipe
    return {
        "save": Variable("sr_output", "/checkpoints"),
        "save-interval": recipe.checkpoints.every or recipe.args.get("train-iters") or 1000,
    }


def start_values(args: dict[str, Any], base: Any, converts: bool) -> dict[str, Any]:
    return {
        "converts": converts,
        "base": '"$sr_shared_convert"' if converts else quoting.bash_path(str(base or "")),
        "iterations": str(args.get("train-iters") or 1),
        "has_end": str(args.get("train-iters")).isdecimal() and not args.get("skip-train"),
        # This allows `resume --set args.train-iters=...`. It has no effect if the schedule is unchanged.
        "on_resume": flags({"override-opt_param-scheduler": not args.get("use-checkpoint-opt_param-scheduler")}),
    }


def training_settings(args: dict[str, Any]) -> dict[str, str]:
    """Without clipping, Megatron may not compute the gradient norm, and may print 0 for it."""
    clips = str(args.get("clip-grad", 1)).strip("0.")
    return {"zero_gradient": "stop" if clips else ""}


def round_trip(
    resolved: Resolved, template: str, arguments: list[str], values: dict[str, Any], modules: list[str]
) -> list[Stage]:
    """The stage that converts the converted weights back, to test the converter before training depends on it."""
    stage = Stage("round-trip", template, arguments=arguments, values=values, modules=modules, part_of="convert")
    return (
        [with_export_check(resolved, replace(stage, runtime=["frameworks/common/round_trip"]))]
        if resolved.recipe.check_export
        else []
    )
