"""Estimates whether training fits in device memory, and the size of its checkpoints. See docs/preflight.md."""

import re
from typing import Any

from slurmrun.accelerators import ACCELERATORS
from slurmrun.checks.footprint import Footprint
from slurmrun.checks.report import ALLOCATION, Report, certainty
from slurmrun.checks.trainer import checks_of, model_of
from slurmrun.models import Model
from slurmrun.plan import Plan

GIB = 2**30
TIGHT = 0.85


def checkpoint_bytes(plan: Plan, config: dict[str, Any] | None = None) -> int | None:
    """The space for the checkpoints that are kept and the one being written, or None if it is unknown."""
    trainer = checks_of(plan)
    footprint = trainer.footprint(plan, model_of(plan, config)) if trainer else None
    return int(footprint.checkpoint * _checkpoints(plan)) if footprint and footprint.checkpoint else None


def check(report: Report, shape: Model, footprint: Footprint) -> None:
    plan = report.plan
    memory, device = _device(plan)
    state = footprint.weights + footprint.gradients + footprint.optimizer
    floor = footprint.weights + footprint.optimizer - footprint.offloaded
    keys = (*ALLOCATION, ("resources", "device_type"), ("model",))
    if floor > memory:
        message = f"weights and optimizer state alone take {_gib(floor)} per device{shape.caveat}, and {device}"
        report.add(certainty(shape), "memory", f"{message}: {footprint.fix}", *keys)
    elif state > TIGHT * memory:
        message = f"an update takes about {_gib(state)} per device before any activations{shape.caveat}, and {device}"
        report.add("warning", "memory-tight", f"{message}: {footprint.fix}", *keys)
    if footprint.rollout > footprint.rollout_share * memory:
        key = footprint.rollout_key
        message = f"the rollout's weights take {_gib(footprint.rollout)} per device{shape.caveat}, {device}"
        message += f", and the rollout may use {footprint.rollout_share:.0%} of that: raise {key}"
        report.add(certainty(shape) if footprint.rollout > memory else "warning", "rollout-memory", message, key, *keys)
    message = f"{shape.parameters / 1e9:.1f} B parameters{shape.caveat}: " if shape.parameters else ""
    message += f"about {_gib(state)} per device for weights, gradients and optimizer state"
    if footprint.activations:
        message += f", and up to {_gib(footprint.activations)} for activations at full length"
    if footprint.checkpoint:
        count = _checkpoints(plan)
        message += f"; a checkpoint takes {_gib(footprint.checkpoint)}, so leave {_gib(footprint.checkpoint * count)}"
        message += (
            f" for {count}"
            if plan.recipe.checkpoints.keep
            else " or more: without checkpoints.keep, every checkpoint is kept"
        )
    report.add("note", "fit", message)


def _checkpoints(plan: Plan) -> int:
    return (plan.recipe.checkpoints.keep or 1) + 1


def _device(plan: Plan) -> tuple[int, str]:
    """The memory of one device, and a phrase that says how that is known."""
    known = {model: size for size, models in ACCELERATORS[plan.accelerator].memory.items() for model in models.split()}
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
