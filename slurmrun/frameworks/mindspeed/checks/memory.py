"""The memory and disk space that MindSpeed needs."""

from slurmrun.checks.footprint import Footprint, activation_bytes
from slurmrun.frameworks.megatron import checks as megatron
from slurmrun.frameworks.mindspeed.checks.given import LAYOUT, Flags
from slurmrun.models import Model
from slurmrun.plan import Plan


def footprint(plan: Plan, model: Model) -> Footprint | None:
    given = Flags(plan, model)
    shape, layout = model if model.from_config else given.shape, given.layout
    if not (layout and shape.parameters):
        return None
    held, optimized = megatron.parameters_per_device(
        shape, layout, plan.allocation.nodes * max(plan.allocation.devices, 1)
    )
    tokens = given.count("micro-batch-size") * given.count("seq-length") / layout.cp
    recomputed = given.args.get("recompute-granularity") == "full"
    activations = activation_bytes(shape, tokens, recomputed=recomputed, tp=layout.tp)
    fix = f"raise {LAYOUT['tp']} or {LAYOUT['pp']}, on more nodes if necessary"
    if given.lora:
        saved = 0 if "lora-ckpt-filter" in given.args else 2 * shape.parameters
        return Footprint((0.5 if "qlora" in given.args else 2) * held, 0, 0, activations, saved, fix)
    optimizer = 12 * (optimized if "use-distributed-optimizer" in given.args else held)
    if given.args.keys() & {"swap-optimizer", "optimizer-cpu-offload", "virtual-optimizer"}:
        optimizer = 0
    return Footprint(2 * held, 4 * held, optimizer, activations, 14 * shape.parameters, f"{fix}, or use LoRA")
