"""Whether training fits in a device's memory, and the room that its checkpoints take. docs/preflight.md says how."""

import re
from typing import Any

from slurmrun.checks.footprint import Footprint
from slurmrun.checks.report import ALLOCATION, Report
from slurmrun.checks.shape import Shape, model_shape
from slurmrun.plan import Plan

GIB = 2**30
TIGHT = 0.85
# In GiB. Where a name is sold in several sizes, the largest, so that an error is certain.
_MEMORY = {
    "nvidia": {
        16: "t4",
        24: "l4 a10 a30 3090 4090",
        32: "v100",
        48: "a40 l40 l20 a6000",
        80: "a100 a800 h100 h800",
        94: "h100nvl",
        141: "h20 h200",
        144: "gh200",
        192: "b200",
        288: "b300",
    },
    "ascend": {32: "910a 910b4", 64: "910b 910b1 910b2 910b3 910b41 910c"},
}


def checkpoint_bytes(plan: Plan, config: dict[str, Any] | None = None) -> int | None:
    """Room for the checkpoints that are kept and the one being written. None where it cannot be known."""
    footprint = _footprint(plan, model_shape(plan, config))
    return int(footprint.checkpoint * _checkpoints(plan)) if footprint and footprint.checkpoint else None


def check(report: Report, shape: Shape) -> None:
    plan = report.plan
    footprint = _footprint(plan, shape)
    if footprint is None:
        return
    memory, device = _device(plan)
    state = footprint.weights + footprint.gradients + footprint.optimizer
    floor = footprint.weights + footprint.optimizer - footprint.offloaded
    keys = (*ALLOCATION, ("resources", "device_type"), ("model",))
    if floor > memory:
        message = f"weights and optimizer state alone take {_gib(floor)} a device{shape.caveat}, and {device}"
        report.add(shape.level, "memory", f"{message}: {footprint.mend}", *keys)
    elif state > TIGHT * memory:
        message = f"an update takes about {_gib(state)} a device before any activations{shape.caveat}, and {device}"
        report.add("warning", "memory-tight", f"{message}: {footprint.mend}", *keys)
    if footprint.rollout > footprint.rollout_share * memory:
        key = "actor_rollout_ref.rollout.tensor_model_parallel_size"
        message = f"the rollout's weights take {_gib(footprint.rollout)} a device{shape.caveat}, {device}"
        message += f", and the rollout may use {footprint.rollout_share:.0%} of that: raise {key}"
        report.add(shape.level if footprint.rollout > memory else "warning", "rollout-memory", message, key, *keys)
    message = f"{shape.parameters / 1e9:.1f} B parameters{shape.caveat}: " if shape.parameters else ""
    message += f"about {_gib(state)} a device for weights, gradients and optimizer state"
    if footprint.activations:
        message += f", and up to {_gib(footprint.activations)} for activations at full length"
    if footprint.checkpoint:
        count = _checkpoints(plan)
        message += f"; a checkpoint takes {_gib(footprint.checkpoint)}, so leave {_gib(footprint.checkpoint * count)}"
        message += f" for {count}" if plan.recipe.checkpoints.keep else " or more: without checkpoints.keep, all stay"
    report.add("note", "fit", message)


def _footprint(plan: Plan, shape: Shape) -> Footprint | None:
    if plan.recipe.framework == "verl":
        from slurmrun.checks import verl_fit

        return verl_fit.footprint(plan, shape)
    if plan.recipe.framework == "mindspeed-llm":
        from slurmrun.checks import mindspeed

        return mindspeed.footprint(plan, shape)
    return None


def _checkpoints(plan: Plan) -> int:
    return (plan.recipe.checkpoints.keep or 1) + 1


def _device(plan: Plan) -> tuple[int, str]:
    """Its memory, and the words for that."""
    known = {model: size for size, models in _MEMORY[plan.accelerator].items() for model in models.split()}
    name = plan.recipe.resources.device_type or ""
    plain = re.sub(r"[^a-z0-9]", "", name.lower())
    if stated := re.search(r"(?<![0-9])([1-9][0-9]{1,2})gb?(?![a-z])|[0-9]g\.([0-9]+)gb", name.lower()):
        size = int(stated[1] or stated[2])
    elif models := [model for model in known if re.search(f"{model}(?![0-9])", plain)]:
        size = known[max(models, key=len)]
    else:
        size = max(known.values())
        return size * GIB, f"no known {plan.accelerator} device has more than {size} GiB"
    return size * GIB, f"one {name} has {size} GiB"


def _gib(size: float) -> str:
    return f"{size / GIB:.0f} GiB" if size >= 10 * GIB else f"{size / GIB:.1f} GiB"
