"""Which runtime files and Python modules a plan's script holds: those that it can use."""

from slurmrun.config.kinds import is_cluster_path
from slurmrun.plan import Plan

_CORE = ("inside", "node", "samples", "survey", "checkpoints", "stages", "batch", "outcome", "disk", "diagnose")


def modules(plan: Plan) -> list[str]:
    of_stages = (name for stage in plan.stages if stage.name in plan.selected for name in stage.modules)
    return list(dict.fromkeys([*plan.workload.modules, *of_stages]))


def runtime_files(plan: Plan) -> list[str]:
    recipe = plan.recipe
    stages = [stage for stage in plan.stages if stage.name in plan.selected]
    has_shared = any(stage.shared_inputs for stage in plan.stages)
    in_container = plan.container != "none"
    pulls = in_container and any(stage.image and not is_cluster_path(stage.image) for stage in stages)
    holds = "terminal::hold" in recipe.setup
    optional = {
        f"accelerators/{plan.accelerator}/job": plan.allocation.devices,
        "containers/common": in_container,
        f"containers/{plan.container}": in_container,
        f"accelerators/{plan.accelerator}/container": in_container and plan.allocation.devices,
        "containers/registry/common": pulls,
        "containers/registry/sif" if plan.container == "apptainer" else "containers/registry/sqsh": pulls,
        "runtime/code": plan.local_code,
        "runtime/code_changes": plan.local_code,
        "runtime/modules": modules(plan),
        "runtime/shared": has_shared,
        "runtime/lock": has_shared or pulls,
        "runtime/command": "launchers/torchrun" in plan.workload.runtime or any(stage.command for stage in stages),
        "runtime/setup": recipe.setup or plan.profile.host_setup,
        "runtime/hold": holds,
        "runtime/polling": holds,
        "runtime/creates": any(stage.creates for stage in stages),
        "runtime/prune": recipe.checkpoints.keep is not None,
    }
    names = [
        *plan.workload.runtime,
        *(name for stage in stages for name in stage.runtime),
        *(name for name, is_used in optional.items() if is_used),
        *(f"runtime/{name}" for name in _CORE),
        *(name for each in plan.additions for name in each.runtime),
        "runtime/terminal",
        "runtime/answers",
        "runtime/common",
    ]
    return list(dict.fromkeys(names))
