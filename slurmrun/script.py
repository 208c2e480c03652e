"""A plan as the text of its batch script."""

import hashlib
import os
import posixpath
import re
import sys
from contextlib import suppress
from functools import cache

import jinja2
import msgspec
from jinja2.bccache import Bucket

from slurmrun import failures, quoting
from slurmrun.frameworks.base import Stage
from slurmrun.home import TEMPLATES
from slurmrun.plan import Plan
from slurmrun.record import FORMAT, StoredPlan
from slurmrun.spec.kinds import is_cluster_path, split_mount
from slurmrun.spec.values import to_json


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
    return environment


def render_script(plan: Plan) -> str:
    programs = {name: (TEMPLATES / "programs" / f"{name}.py").read_text("utf-8") for name in plan.workload.programs}
    return (
        _environment()
        .get_template("job.sbatch.j2")
        .render(
            plan=plan,
            recipe=plan.recipe,
            stages=[stage for stage in plan.stages if stage.name in plan.selected or stage.shared_inputs],
            keys={stage.name: _stage_key(stage, programs) for stage in plan.stages},
            mounts=[split_mount(mount) for mount in plan.recipe.mounts],
            programs=programs,
            runtime=[_runtime_text(name) for name in _runtime_files(plan)],
            failures=failures.search_table(),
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


def _runtime_files(plan: Plan) -> list[str]:
    has_shared = any(stage.shared_inputs for stage in plan.stages)
    names = [
        *plan.workload.runtime,
        *([f"accelerators/{plan.accelerator}"] if plan.allocation.devices else []),
        *(["containers/common", f"containers/{plan.container}"] if plan.container != "none" else []),
        *(["code"] if plan.local_code else []),
        *(["shared"] if has_shared else []),
        *(["lock"] if has_shared or plan.container != "none" else []),
        *("inside", "node", "samples", "survey", "checkpoints", "stages", "batch", "outcome", "diagnose"),
        *(name for each in plan.additions for name in each.runtime),
        "terminal",
        "common",
    ]
    return list(dict.fromkeys(names))


@cache
def _runtime_text(name: str) -> str:
    text = (TEMPLATES / "runtime" / f"{name}.sh").read_text("utf-8")
    return re.sub(r"\A(# shellcheck .*\n)+", "", text).rstrip()


def _stage_key(stage: Stage, programs: dict[str, str]) -> str:
    """Changes when the stage would do something else. A product is the same whichever image or checkout made it."""
    program = list(programs.values()) if stage.shared_inputs else []
    work = (stage.name, stage.template, stage.command, stage.arguments, stage.env, stage.creates, program)
    return hashlib.sha256(to_json(work).encode()).hexdigest()[:12]


def _bash(value: object) -> str:
    return quoting.bash("" if value is None else str(value))


def _path(path: str | None) -> str:
    return quoting.bash_path(posixpath.normpath(path) if path else "")


def _image(image: str | None) -> str:
    return _path(image) if image and is_cluster_path(image) else _bash(image)


def _continued(lines: list[str]) -> str:
    return "".join(f" \\\n        {line}" for line in lines)
