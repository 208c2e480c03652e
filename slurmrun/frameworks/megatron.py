"""What MindSpeed-LLM and MindSpeed-MM both have from Megatron: how training starts, saves and logs."""

from typing import Any

from slurmrun import quoting
from slurmrun.frameworks.arguments import Variable, flags
from slurmrun.spec.resolve import Resolved

STEP_PATTERN = r"iteration +[0-9]+/ *[0-9]+"
TRACKER = "latest_checkpointed_iteration.txt"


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
        # Lets `resume --set args.train-iters=...` through; with nothing changed it changes nothing.
        "on_resume": flags({"override-opt_param-scheduler": not args.get("use-checkpoint-opt_param-scheduler")}),
    }
