"""A job of the user's own: one training stage, started in the framework's way."""

import re

from slurmrun.config.resolve import Resolved
from slurmrun.errors import InputError
from slurmrun.frameworks.arguments import flags
from slurmrun.frameworks.base import Stage, Workload

_RUNTIME = {"shell": [], "torchrun": ["launchers/torchrun"], "lightning": ["launchers/lightning", "launchers/torchrun"]}


def workload(resolved: Resolved) -> Workload:
    recipe = resolved.recipe
    framework = recipe.framework or "shell"
    if not recipe.command:
        raise InputError(f"{resolved.where('framework')}: {framework} needs a `command`, which says what to run")
    if framework in ("torchrun", "lightning"):
        refuse_interpreter(resolved)
    train = Stage(
        "train", f"launchers/{framework}", all_nodes=True, command=recipe.command.strip(), arguments=flags(recipe.args)
    )
    runtime, uses_ray = _RUNTIME.get(framework, [f"launchers/{framework}", "runtime/polling"]), framework == "ray"
    return Workload(
        [train], runtime=runtime, modules=["launchers/slurmrun_ray_start"] if uses_ray else [], runs_daemons=uses_ray
    )


def refuse_interpreter(resolved: Resolved) -> None:
    if match := re.match(r"\s*(python[0-9.]*|torchrun)\s", resolved.recipe.command or ""):
        advice = f"leave out `{match[1]}`: here it is a script and its arguments, or -m MODULE, which torchrun starts"
        raise resolved.error(("command",), advice)
