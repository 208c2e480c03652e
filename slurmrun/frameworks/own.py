"""A job of the user's own: one training stage, started in the framework's way."""

import re

from slurmrun.errors import InputError
from slurmrun.frameworks.arguments import flags
from slurmrun.frameworks.base import Stage, Workload
from slurmrun.spec.resolve import Resolved

_RUNTIME = {"shell": [], "torchrun": ["torchrun"], "lightning": ["lightning", "torchrun"]}


def workload(resolved: Resolved) -> Workload:
    recipe = resolved.recipe
    framework = recipe.framework or "shell"
    if not recipe.command:
        raise InputError(f"{resolved.where('framework')}: {framework} needs a `command`, which says what to run")
    if framework in ("torchrun", "lightning"):
        refuse_interpreter(resolved)
    train = Stage("train", framework, all_nodes=True, command=recipe.command.strip(), arguments=flags(recipe.args))
    runtime, uses_ray = _RUNTIME.get(framework, [framework, "polling"]), framework == "ray"
    return Workload([train], runtime=runtime, modules=["ray_start"] if uses_ray else [], uses_ray=uses_ray)


def refuse_interpreter(resolved: Resolved) -> None:
    if match := re.match(r"\s*(python[0-9.]*|torchrun)\s", resolved.recipe.command or ""):
        advice = f"leave out `{match[1]}`: here it is a script and its arguments, or -m MODULE, which torchrun starts"
        raise resolved.error(("command",), advice)
