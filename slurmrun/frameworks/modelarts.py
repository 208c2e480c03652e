"""ModelArts' variables for every shell job, and its paths for a recipe that asks for them."""

import posixpath
import re

from msgspec.structs import replace

from slurmrun.config.kinds import split_mount
from slurmrun.config.resolve import Resolved
from slurmrun.frameworks.workload import Workload


def adapt(resolved: Resolved, workload: Workload) -> Workload:
    recipe = resolved.recipe
    if not recipe.modelarts and recipe.framework != "shell":
        return workload
    name = posixpath.basename((recipe.code or "").rstrip("/"))
    if recipe.modelarts:
        _check(resolved, name)
    settings = {"code_name": name, "modelarts": "yes" if recipe.modelarts else ""}
    return replace(workload, runtime=[*workload.runtime, "launchers/modelarts"], settings=workload.settings | settings)


def _check(resolved: Resolved, name: str) -> None:
    recipe = resolved.recipe
    need = "only a container can have /home/ma-user/work and /output_dir"
    train = recipe.stages.get("train")
    if not (recipe.image or (train and train.image)):
        raise resolved.error(
            ("modelarts",), f"{need}; set `image`, or remove this key: a shell job keeps MA_* and VC_*"
        )
    if resolved.cluster.profile.container == "none":
        raise resolved.error(("modelarts",), f"{need}, and the profile says `container: none`; name a runtime there")
    if re.search(r"[,:\n]", name):
        raise resolved.error(
            ("code",), f"{name!r} cannot be mounted, because it contains a comma, a colon or a newline"
        )
    taken = ["/output_dir", *([f"/home/ma-user/work/{name}"] if name else [])]
    for _, destination, _ in map(split_mount, recipe.mounts):
        if posixpath.normpath(destination) in taken:
            raise resolved.error(("modelarts",), f"{destination} is under `mounts` too; use `code` or `output` for it")
