"""The built-in recipes and model shapes, and how a name finds one."""

import os
from pathlib import Path

import msgspec

from slurmrun.config.document import read_file
from slurmrun.config.reader import read, suggest
from slurmrun.config.schema import Architecture
from slurmrun.errors import InputError
from slurmrun.home import RECIPES

ALIASES = {
    "qwen3-8b": "qwen3-8b/verl-grpo",
    "qwen3-30b-a3b": "qwen3-30b-a3b/verl-grpo",
    "qwen2.5-vl-32b": "qwen2.5-vl-32b/verl-grpo",
    "qwen3-32b": "qwen3-32b/mindspeed-sft",
    "qwen3-tiny": "qwen3-tiny/torchrun-pretrain",
}
_VARIANTS = {"verl": "verl-grpo", "mindspeed-llm": "mindspeed-sft", "torchrun": "torchrun-pretrain"}


def builtin_names() -> list[str]:
    files = (path for path in RECIPES.glob("*/*.yaml") if path.parent.name not in ("common", "models"))
    return sorted(f"{path.parent.name}/{path.stem}" for path in files)


def is_builtin(path: Path) -> bool:
    return path.is_relative_to(RECIPES)


def find(name: str, base: Path, framework: str | None = None) -> Path:
    """The file that a built-in's name, or a path relative to `base`, stands for."""
    wanted = name.lower()
    if wanted in ALIASES and framework:
        model, wanted = wanted, f"{wanted}/{_VARIANTS.get(framework)}"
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


def architecture(name: str) -> Architecture:
    known = sorted(path.stem for path in (RECIPES / "models").glob("*.yaml"))
    if name.lower() not in known:
        raise InputError(f"{name!r} is not a known architecture; {suggest(name, known)}")
    node = read_file(RECIPES / "models" / f"{name.lower()}.yaml")
    return msgspec.convert(read(node, Architecture).data, Architecture)
