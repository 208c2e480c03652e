"""Which runtime files, Python modules and failure signatures a plan's script holds: those that it can use."""

from slurmrun.plan import Plan
from slurmrun.spec.kinds import is_cluster_path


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
        f"accelerators/{plan.accelerator}": plan.allocation.devices,
        "containers/common": in_container,
        f"containers/{plan.container}": in_container,
        f"containers/{plan.accelerator}": in_container and plan.allocation.devices,
        "registry/common": pulls,
        "registry/sif" if plan.container == "apptainer" else "registry/sqsh": pulls,
        "code": plan.local_code,
        "code_changes": plan.local_code,
        "modules": modules(plan),
        "shared": has_shared,
        "lock": has_shared or pulls,
        "command": "torchrun" in plan.workload.runtime or any(stage.command for stage in stages),
        "setup": recipe.setup or plan.profile.host_setup,
        "hold": holds,
        "polling": holds,
        "creates": any(stage.creates for stage in stages),
        "prune": recipe.checkpoints.keep is not None,
    }
    names = [
        *plan.workload.runtime,
        *(name for stage in stages for name in stage.runtime),
        *(name for name, is_used in optional.items() if is_used),
        *("inside", "node", "samples", "survey", "checkpoints", "stages", "batch", "outcome", "disk", "diagnose"),
        *(name for each in plan.additions for name in each.runtime),
        "terminal",
        "answers",
        "common",
    ]
    return list(dict.fromkeys(names))


def impossible_failures(plan: Plan) -> set[str]:
    """Scopes of templates/failures.tsv. A command of the user's own may start any trainer, or a container."""
    scopes = {"ascend", "nvidia"} - {plan.accelerator} if plan.allocation.devices else set()
    if plan.recipe.framework in ("verl", "mindspeed-llm"):
        scopes |= {"verl", "mindspeed-llm"} - {plan.recipe.framework}
        if not plan.workload.uses_ray:
            scopes.add("ray")
        if plan.container == "none":
            scopes.add("container")
    return scopes
