"""A plan as the text of its batch script."""

import hashlib
import os
import posixpath
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import jinja2
import msgspec
from jinja2.bccache import Bucket

from slurmrun import failures, quoting
from slurmrun.config.kinds import is_cluster_path, split_mount
from slurmrun.config.values import to_json
from slurmrun.frameworks.workload import Stage
from slurmrun.home import TEMPLATES
from slurmrun.plan import Plan
from slurmrun.plan.parts import modules, runtime_files
from slurmrun.record import FORMAT, StoredPlan


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Compiling is most of a render's time, so the result is kept as Python keeps its own: where that is possible."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        bytecode_cache=_CompiledTemplates(str(TEMPLATES / "__pycache__"), f"%s.{sys.implementation.cache_tag}.cache"),
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(bash=_bash, path=_path, sbatch=quoting.sbatch, image=_image, lines=_continued)
    environment.filters["json"] = to_json
    return environment


def render_script(plan: Plan) -> str:
    programs = _python_files(plan.workload.programs)
    return (
        _environment()
        .get_template("job.sbatch.j2")
        .render(
            plan=plan,
            recipe=plan.recipe,
            stages=[stage for stage in plan.stages if stage.name in plan.selected or stage.shared_inputs],
            keys={stage.name: _stage_key(stage, programs) for stage in plan.stages},
            mounts=[split_mount(mount) for mount in plan.recipe.mounts],
            settings=_settings(plan),
            programs=programs,
            modules=_python_files(modules(plan)),
            runtime=[_runtime_text(name) for name in runtime_files(plan)],
            failures=failures.search_table(plan.impossible_failures),
            record_format=FORMAT,
            stored_plan=to_json(stored_plan(plan)),
        )
    )


def stored_plan(plan: Plan) -> StoredPlan:
    recipe = msgspec.to_builtins(
        plan.recipe, enc_hook=lambda number: msgspec.Raw(number.canonical), builtin_types=[msgspec.Raw]
    )
    allocation = plan.allocation
    return StoredPlan(
        plan.name, plan.accelerator, allocation.nodes, allocation.devices, plan.selected, plan.recipe.output, recipe
    )


def _settings(plan: Plan) -> dict[str, str]:
    """The script's variables sr_NAME, as bash words. To bash an unset one is empty, so those are left out."""
    recipe, allocation = plan.recipe, plan.allocation
    names = [stage.name for stage in plan.stages]
    words = {
        "slug": plan.slug,
        "workdir": _path(plan.profile.workdir),
        "code": _bash(plan.local_code),
        "model": _path(plan.model),
        "dataset": _path(plan.dataset),
        "output": _path(recipe.output),
        "devices": _bash(allocation.devices),
        "gres": _bash(allocation.gres if allocation.devices and plan.accelerator == "ascend" else None),
        "cpus": _bash(allocation.options.get("cpus-per-task")),
        "secrets": _array(plan.secrets),
        "optional_secrets": _array(plan.optional_secrets),
        "tracker": plan.workload.tracker,
        "checkpoint_every": _bash(recipe.checkpoints.every),
        "checkpoints_kept": _bash(recipe.checkpoints.keep),
        "stages": _array(plan.selected),
        "from_train": _array(names[names.index("train") :]),
        "shared_stages": _array(stage.name for stage in plan.stages if stage.shared_inputs),
        "visibility": recipe.visibility,
    }
    words |= {name: _bash(value) for name, value in plan.workload.settings.items()}
    words |= {name: _bash(value) for each in plan.additions for name, value in each.settings.items()}
    if plan.container != "none":
        words["private_tmp"] = _bash("yes" if plan.workload.runs_daemons else None)
        words["other_inputs"] = _array(map(_path, plan.workload.inputs))
    return {name: word for name, word in words.items() if word not in ("''", "()")}


@cache
def _runtime_text(name: str) -> str:
    with open(f"{TEMPLATES}/{name}.sh", "rb") as file:
        text = file.read().decode()
    while text.startswith("# shellcheck "):
        text = text.partition("\n")[2]
    return text.rstrip()


def _stage_key(stage: Stage, programs: dict[str, str]) -> str:
    """Changes when the stage would do something else. A product is the same whichever image or checkout made it."""
    program = list(programs.values()) if stage.shared_inputs else []
    work = (stage.name, _base_name(stage.template), stage.command, stage.arguments, stage.env, stage.creates, program)
    # The modules count, so that a model that was exported without them is exported again.
    return hashlib.sha256(to_json([*work, *map(_base_name, stage.modules)]).encode()).hexdigest()[:12]


def _base_name(path: str) -> str:
    """Stage keys hold these names, so a file can move to another folder and cached results are still found."""
    return posixpath.basename(path).removeprefix("slurmrun_")


def _python_files(paths: Iterable[str]) -> dict[str, str]:
    return {_base_name(path): (TEMPLATES / f"{path}.py").read_text("utf-8") for path in paths}


def _bash(value: object) -> str:
    return quoting.bash("" if value is None else str(value))


def _array(words: Iterable[str]) -> str:
    return f"({' '.join(words)})"


def _path(path: str | None) -> str:
    return quoting.bash_path(posixpath.normpath(path) if path else "")


def _image(image: str | None) -> str:
    return _path(image) if image and is_cluster_path(image) else _bash(image)


def _continued(lines: list[str]) -> str:
    return "".join(f" \\\n        {line}" for line in lines)
