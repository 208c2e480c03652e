"""The built-in recipes, and how a name finds one."""

import json
import os
from pathlib import Path

from slurmrun.config.reader import suggest
from slurmrun.errors import InputError
from slurmrun.frameworks import FRAMEWORKS
from slurmrun.home import RECIPES

ALIASES: dict[str, str] = json.loads((RECIPES / "aliases.json").read_bytes())


def builtin_names() -> list[str]:
    files = (path for path in RECIPES.glob("*/*.yaml") if path.parent.name != "common")
    return sorted(f"{path.parent.name}/{path.stem}" for path in files)


def is_builtin(path: Path) -> bool:
    return path.is_relative_to(RECIPES)


def find(name: str, base: Path, framework: str | None = None) -> Path:
    """The file that a built-in's name, or a path relative to `base`, stands for."""
    wanted = name.lower()
    if wanted in ALIASES and framework:
        model, wanted = wanted, f"{wanted}/{FRAMEWORKS[framework].default_recipe}"
        if wanted not in builtin_names():
            others = ", ".join(other for other in builtin_names() if other.startswith(f"{model}/"))
            raise InputError(f"{model} has no built-in recipe for {framework}; it has {others}")
    wanted = ALIASES.get(wanted, wanted)
    if wanted in builtin_names():
        return RECIPES / f"{wanted}.yaml"
    path = base / os.path.expanduser(name)
    if os.path.exists(path) and not path.is_dir():
        return path.resolve() if is_builtin(path) else path  # Messages show it, so without its `..`.
    if name.endswith((".yaml", ".yml", ".json")) or name.startswith((".", "/", "~")):
        raise InputError(f"no recipe file {path}")
    raise InputError(f"no built-in recipe or file is named {name!r}; {suggest(name, [*ALIASES, *builtin_names()])}")
