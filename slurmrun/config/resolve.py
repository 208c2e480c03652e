"""A job's recipe files, its cluster and its options, merged into one recipe."""

import os
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from slurmrun import accelerators, frameworks, models
from slurmrun.config import catalog, overrides
from slurmrun.config.cluster import Cluster
from slurmrun.config.document import read_file
from slurmrun.config.job import Job
from slurmrun.config.kinds import check_url, is_cluster_path
from slurmrun.config.layers import merge, variant
from slurmrun.config.reader import KeyPath, Layer, read
from slurmrun.config.schema import AcceleratorName, Profile, Recipe
from slurmrun.errors import InputError
from slurmrun.frameworks import FRAMEWORKS
from slurmrun.frameworks.record import Framework, Trainer

MAX_EXTENDS = 16
_FROM_CLUSTER = ("resources", "env", "mounts", "sbatch")
_OPTIONS = {
    "framework": "framework",
    "name": "name",
    "nodes": "resources.nodes",
    "devices": "resources.devices",
    "time": "resources.time",
}


class Resolved(msgspec.Struct, frozen=True):
    recipe: Recipe
    accelerator: AcceleratorName
    cluster: Cluster
    origins: dict[KeyPath, str]

    @property
    def framework(self) -> Framework:
        return FRAMEWORKS[self.recipe.framework or frameworks.DEFAULT]

    def where(self, *path: str) -> str:
        """The place that set a key, and then the key, for the start of a message."""
        key = ".".join(path)
        origin = self.origins.get(path)
        return key if origin is None else origin if origin.startswith("--") else f"{origin}: {key}"

    def locate(self, location: str, kind: Literal["models", "datasets"]) -> str:
        """The path on the cluster that a location has, or will have once it is fetched."""
        profile = self.cluster.profile
        if "://" in location:
            path = posixpath.join(profile.workdir, "cache/downloads", kind, location.replace("://", "/", 1))
        elif location.startswith("run:"):
            path = posixpath.join(profile.workdir, "runs", location.removeprefix("run:"), "output/model")
        elif is_cluster_path(location):
            path = location
        else:
            path = posixpath.join(getattr(profile.paths, kind) or posixpath.join(profile.workdir, kind), location)
        return path.rstrip("/") or "/"

    def error(self, path: KeyPath, problem: str) -> InputError:
        return InputError(f"{self.where(*path)}: {problem}")


def resolve(job: Job, cluster: Cluster) -> Resolved:
    return resolver(job, cluster)(())


def resolver(job: Job, cluster: Cluster) -> Callable[[Sequence[Layer]], Resolved]:
    """Reads the job's files once, and returns a function that resolves it under further layers."""
    options = _option_layers(job)
    if job.recipe and job.argv:
        raise InputError("give --recipe or a command after --, not both; to change a recipe's, use --set command=...")
    if job.recipe:
        framework = merge(options).data.get("framework") if job.framework else None
        builtin, own = _file_layers(catalog.find(os.fspath(job.recipe), Path(), framework))
        if builtin and framework not in (None, merge(builtin + own).data.get("framework")):
            raise InputError(
                f"--framework {framework} does not match {job.recipe}; name a model alone, such as qwen3-8b"
            )
    elif job.argv:
        builtin, own = [], [_argv_layer(job)]
    else:
        raise InputError("nothing to run: give --recipe NAME (see `slurmrun recipes`), or a command after --")
    return lambda extra_layers: _combine(job, cluster, builtin, [*own, *options, *extra_layers])


def _combine(job: Job, cluster: Cluster, builtin: list[Layer], own: list[Layer]) -> Resolved:
    merged = merge([*builtin, _cluster_layer(cluster, None), *own]).data
    if "framework" not in merged:
        raise InputError(f"{job.recipe}: `framework` is missing; for a plain command, write `framework: shell`")
    accelerator = _accelerator(job, cluster.profile, merged)
    layers = [
        *builtin,
        _cluster_layer(cluster, _image_key(FRAMEWORKS[merged["framework"]], merged.get("architecture"))),
        *own,
    ]
    return _resolved([part for layer in layers for part in (layer, variant(layer, accelerator))], accelerator, cluster)


def resolve_again(stored: dict[str, Any], accelerator: AcceleratorName, job: Job, cluster: Cluster) -> Resolved:
    """A run's stored recipe, which has the cluster's layer in it already, under new options."""
    base = read(overrides.node_of(stored, "the run's recipe"), Recipe)
    return _resolved([base, *_option_layers(job)], accelerator, cluster)


def _resolved(layers: list[Layer], accelerator: AcceleratorName, cluster: Cluster) -> Resolved:
    names = [layer.data["framework"] for layer in layers if "framework" in layer.data]
    merged = merge(layers, hydra=FRAMEWORKS[names[-1]].hydra_args)
    merged.data.pop("accelerators", None)
    return Resolved(msgspec.convert(merged.data, Recipe), accelerator, cluster, merged.origins)


def _file_layers(path: Path) -> tuple[list[Layer], list[Layer]]:
    """The built-in layers and the user's own, each from the lowest priority to the highest."""
    chain: dict[Path, Layer] = {}
    stem = path.stem
    while True:
        layer = chain[path.resolve()] = _anchor_code(read(read_file(path), Recipe), path.parent)
        parent = layer.data.pop("extends", None)
        if not isinstance(parent, str):
            break
        where = layer.origins[("extends",)]
        try:
            path = catalog.find(parent, path.parent)
        except InputError as error:
            raise InputError(f"{where}: extends: {error}") from None
        if path.resolve() in chain:
            raise InputError(f"{where}: extends: {parent} leads back to this file")
        if len(chain) > MAX_EXTENDS:
            raise InputError(f"{where}: extends: deeper than the limit of {MAX_EXTENDS} files")
    builtin = [layer for file, layer in reversed(chain.items()) if catalog.is_builtin(file)]
    own = [layer for file, layer in reversed(chain.items()) if not catalog.is_builtin(file)]
    return builtin, [Layer({"name": stem}), *own] if own else []


def _anchor_code(layer: Layer, base: Path) -> Layer:
    code = layer.data.get("code")
    if isinstance(code, str):
        if "://" not in code:
            layer.data["code"] = os.path.realpath(base / os.path.expanduser(code))
        else:
            try:
                check_url(code)
            except InputError as error:
                raise InputError(f"{layer.origins[('code',)]}: code: {error}") from None
    return layer


def _argv_layer(job: Job) -> Layer:
    words = list(job.argv)
    script = next((word for word in words if word.endswith((".py", ".sh")) and " " not in word), words[0])
    data = {
        "name": Path(script).stem or "job",
        "framework": frameworks.DEFAULT,
        "command": shlex.join(words),
        "code": ".",
    }
    layer = read(overrides.node_of(data, "--"), Recipe)
    layer.data["command"] = data["command"]  # An argument's CRLF is data, unlike a file's.
    return _anchor_code(layer, Path())


def _option_layers(job: Job) -> list[Layer]:
    given = [(option, key) for option, key in _OPTIONS.items() if getattr(job, option) is not None]
    layers = [overrides.from_value(key, str(getattr(job, option)), f"--{option}") for option, key in given]
    if isinstance(job.set, Mapping):
        layers += [overrides.from_value(key, value, f"--set {key}") for key, value in job.set.items()]
    else:
        layers += map(overrides.from_assignment, job.set)
    if any("extends" in layer.data for layer in layers):
        raise InputError("--set extends: only a file can extend another; use --recipe")
    return [_anchor_code(layer, Path()) for layer in layers]


def _image_key(framework: Framework, architecture: str | None) -> str:
    """The key in the profile's `images` that applies to this job."""
    if isinstance(framework, Trainer) and framework.vision_image:
        model = models.builtin(architecture)
        if model and model.has_vision:
            return framework.vision_image
    return framework.name


def _cluster_layer(cluster: Cluster, image_key: str | None) -> Layer:
    data = {key: value for key, value in cluster.settings.data.items() if key in _FROM_CLUSTER}
    origins = {path: where for path, where in cluster.settings.origins.items() if path and path[0] in _FROM_CLUSTER}
    if image_key in cluster.profile.images:
        data["image"] = cluster.profile.images[image_key]
        origins[("image",)] = cluster.settings.origins["images", image_key]
    return Layer(data, origins)


def _accelerator(job: Job, profile: Profile, merged: dict[str, Any]) -> AcceleratorName:
    if job.accelerator:
        option = read(overrides.node_of({"accelerator": job.accelerator}, "--accelerator"), Profile)
        chosen: AcceleratorName = option.data["accelerator"]
        return chosen
    if profile.accelerator:
        return profile.accelerator
    framework = FRAMEWORKS[merged["framework"]]
    if isinstance(framework, Trainer) and len(framework.accelerators) == 1:
        return framework.accelerators[0]
    return accelerators.DEFAULT if merged.get("resources", {}).get("devices") else "cpu"
