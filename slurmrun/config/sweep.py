"""`--sweep KEY=A,B,C`: one job for each combination."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from slurmrun.config import overrides
from slurmrun.config.reader import Layer
from slurmrun.errors import InputError

MAX_RUNS = 1000
Sweep = Sequence[str] | Mapping[str, Sequence[Any]]
_FIXED = ("code", "framework", "visibility")


def combinations(sweep: Sweep) -> list[list[Layer]]:
    """For each run, the layers that set its values and tag it with them."""
    axes = _axes(sweep)
    count = 1
    for key, values in axes.items():
        if (count := count * len(values)) > MAX_RUNS:
            raise InputError(f"--sweep {key}: {count:,} combinations so far are over the limit of {MAX_RUNS:,}")
        if isinstance(values, str) or not values or any(value == "" for value in values):
            raise InputError(f"--sweep {key}: expected KEY=A,B,C, with no value empty")
    layers = [[_layers(key, value, isinstance(sweep, Mapping)) for value in values] for key, values in axes.items()]
    return [[layer for part in parts for layer in part] for parts in itertools.product(*layers)]


def _axes(sweep: Sweep) -> dict[str, Sequence[Any]]:
    axes: dict[str, Sequence[Any]] = {}
    for key, values in sweep.items() if isinstance(sweep, Mapping) else map(_split, sweep):
        if key in axes:
            raise InputError(f"--sweep {key}: given twice; list all its values in one option")
        if key.lower() in _FIXED:
            raise InputError(f"--sweep {key}: the runs of a sweep share this; launch them one by one")
        axes[key] = values
    return axes


def _split(text: str) -> tuple[str, list[str]]:
    """Commas separate the values, except inside brackets, braces and quotes."""
    key, _, rest = text.partition("=")
    values, depth = [""], 0
    for token in re.findall(r"""(?:^|(?<=[,\[{ ]))(?:'[^']*'|"(?:\\.|[^"\\])*")|.""", rest, re.S):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += token
    return key.strip(), [value.strip() for value in values]


def _layers(key: str, value: Any, is_data: bool) -> list[Layer]:
    where = f"--sweep {key}"
    setting = (
        overrides.from_value(key, value, where) if is_data else overrides.from_assignment(f"{key}={value}", "--sweep")
    )
    return [setting, overrides.from_value(f"tags.{key}", str(value), where)]
