"""Converts the "New job" form to a `Job`."""

import json

import msgspec

from slurmrun.config import catalog
from slurmrun.config.job import Job
from slurmrun.errors import InputError
from slurmrun.frameworks import FRAMEWORKS
from slurmrun.frameworks.record import Launcher

JOB_TYPES = [name for name, framework in FRAMEWORKS.items() if isinstance(framework, Launcher)]


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`kind` is a built-in recipe or a job type. `mounts`, `env` and `set` have one item per line."""

    kind: str
    id: str = ""
    name: str = ""
    command: str = ""
    code: str = ""
    image: str = ""
    nodes: str = ""
    devices: str = ""
    time: str = ""
    mounts: str = ""
    env: str = ""
    set: str = ""

    def job(self) -> Job:
        is_type = self.kind in JOB_TYPES
        if not is_type and self.kind not in catalog.builtin_names():
            raise InputError(f"{self.kind!r} is neither a built-in recipe nor a job type")
        if is_type and not self.command.strip():
            raise InputError(f"a {self.kind} job needs a command")
        values = {
            "command": self.command.strip(),
            "code": self.code.strip(),
            "image": self.image.strip(),
            "mounts": _lines(self.mounts),
        }
        values = {key: value for key, value in values.items() if value}
        for line in _lines(self.env):
            name, equals, value = line.partition("=")
            if not equals:
                raise InputError(f"environment: {line!r} is not NAME=VALUE")
            values[f"env.{name}"] = value
        # Quoted, so that a field's text is not read as YAML.
        settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
        if is_type and "code" not in values:
            settings.append("code=!unset")  # Otherwise the dashboard's working directory would be uploaded.
        return Job(
            recipe=None if is_type else self.kind,
            argv=self.command.split() if is_type else (),
            framework=self.kind if is_type else None,
            name=self.name or None,
            nodes=self.nodes.strip() or None,
            devices=self.devices.strip() or None,
            time=self.time.strip() or None,
            set=[*settings, *_lines(self.set)],
        )


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
