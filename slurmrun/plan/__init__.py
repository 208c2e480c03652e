"""Recipe, cluster and options as everything that the script needs. Nothing here reads a clock or a network."""

import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

from slurmrun import frameworks
from slurmrun.errors import InputError
from slurmrun.frameworks.base import Stage, Workload
from slurmrun.plan.allocation import Allocation, allocate
from slurmrun.plan.stages import arrange, select
from slurmrun.plan.supervision import Supervision, supervise
from slurmrun.spec.kinds import is_cluster_path
from slurmrun.spec.resolve import Resolved
from slurmrun.spec.schema import Accelerator, Container, Profile, Recipe


class Plan(Struct, frozen=True):
    name: str
    slug: str
    recipe: Recipe
    cluster: str
    profile: Profile
    accelerator: Accelerator
    allocation: Allocation
    workload: Workload
    supervision: Supervision
    secrets: list[str]
    stages: list[Stage]  # all of them, in order
    selected: list[str]  # those that run
    container: Container
    model: str | None
    dataset: str | None
    env: dict[str, str]
    notes: list[str]


def make_plan(resolved: Resolved, only: Sequence[str] = (), skip: Sequence[str] = ()) -> Plan:
    recipe, profile = resolved.recipe, resolved.cluster.profile
    workload = frameworks.workload(resolved)
    stages = arrange(resolved, workload.stages)
    container = profile.container if any(stage.image for stage in stages) else "none"
    # Two Ray clusters on one node collide in /tmp, which only a container can keep apart.
    train = next(stage for stage in stages if stage.name == "train")
    allocation = allocate(resolved, whole_nodes=workload.uses_ray and (container == "none" or not train.image))
    name = recipe.name or "job"
    supervision = supervise(resolved, workload, allocation)
    plan = Plan(
        name=name,
        slug=re.sub(r"[^a-z0-9.]+", "-", name.lower())[:40].strip("-.") or "run",
        recipe=recipe,
        cluster=resolved.cluster.name,
        profile=profile,
        accelerator=resolved.accelerator,
        allocation=allocation,
        workload=workload,
        supervision=supervision,
        secrets=list(dict.fromkeys(recipe.secrets + supervision.secrets)),
        stages=stages,
        selected=select(stages, only, skip),
        container=container,
        model=_locate(recipe.model, profile.paths.models or posixpath.join(profile.workdir, "models")),
        dataset=_locate(recipe.dataset, profile.paths.datasets or posixpath.join(profile.workdir, "datasets")),
        env=_accelerator_env(resolved, allocation) | workload.env | recipe.env,
        notes=_notes(resolved, container),
    )
    _check_names(resolved)
    if container != "none":
        _check_container(plan)
    return plan


def _locate(location: str | None, root: str) -> str | None:
    if location is None:
        return None
    return (location if is_cluster_path(location) else posixpath.join(root, location)).rstrip("/") or "/"


def _accelerator_env(resolved: Resolved, allocation: Allocation) -> dict[str, str]:
    env = {"PYTHONUNBUFFERED": "1"}
    if allocation.devices and resolved.accelerator == "nvidia":
        env["NCCL_DEBUG"] = "WARN"
    if allocation.devices and resolved.accelerator == "ascend":
        env["HCCL_CONNECT_TIMEOUT"] = "1800"
        if not allocation.exclusive:  # Another job on the node would want the same fixed ports.
            env |= {"HCCL_HOST_SOCKET_PORT_RANGE": "auto", "HCCL_NPU_SOCKET_PORT_RANGE": "auto"}
    return env


def _check_names(resolved: Resolved) -> None:
    for name in resolved.recipe.secrets:
        if name in resolved.recipe.env:
            raise resolved.error(("env", name), "this is a secret too; remove its value, which would be in the script")


def _check_container(plan: Plan) -> None:
    for path in (plan.profile.workdir, plan.recipe.output, plan.model, plan.dataset):
        if path and re.search("[,:]", path):
            raise InputError(f"{path} cannot be mounted in a container, because it holds a comma or a colon")
    for stage in plan.stages:
        if plan.container != "apptainer" and stage.image and stage.image.endswith(".sif"):
            raise InputError(f"{plan.container} cannot start {stage.image}; set `container: apptainer` in the profile")


def _notes(resolved: Resolved, container: Container) -> list[str]:
    recipe = resolved.recipe
    notes = []
    if recipe.image and container == "none":
        notes.append(f"the profile says `container: none`, so the job runs on the host, not in {recipe.image}")
    if recipe.mounts and container == "none":
        notes.append("there is no container, so `mounts` has no effect")
    if recipe.framework == "mindspeed-llm" and not recipe.image and not recipe.framework_dir:
        notes.append("no image is set, so MindSpeed-LLM must be on the nodes; see `images` and `framework_dir`")
    return notes
