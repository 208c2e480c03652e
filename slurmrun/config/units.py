"""Durations and memory sizes, as Slurm and people write them."""

import math
import re

from slurmrun.errors import InputError

# Left uncompiled, since a command seldom needs more than one.
_AMOUNT = r"[0-9]{1,9}(?:\.[0-9]{1,6})?"
_WITH_DAYS = r"([0-9]{1,9})-([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?"
_CLOCK = r"[0-9]{1,9}(?::[0-9]{1,9}){0,2}"
_WITH_UNIT = rf"({_AMOUNT}) ?([a-z]+) ?"
_SIZE = rf"({_AMOUNT}) ?(?:([kmgt])(?:i?b)?)?"
_UNITS = {
    86400: "d day days",
    3600: "h hr hrs hour hours",
    60: "m min mins minute minutes",
    1: "s sec secs second seconds",
}
_UNIT_SECONDS = {name: length for length, names in _UNITS.items() for name in names.split()}


def seconds(text: str) -> int:
    """The length of a duration. 0 is Slurm's "no limit"."""
    spelled = text.strip().lower()
    if spelled in ("infinite", "unlimited"):
        return 0
    if re.fullmatch(_CLOCK, spelled):
        parts = [int(part) for part in spelled.split(":")]
        units = {1: (60,), 2: (60, 1), 3: (3600, 60, 1)}[len(parts)]
        return sum(part * unit for part, unit in zip(parts, units, strict=True))
    if match := re.fullmatch(_WITH_DAYS, spelled):
        return sum(int(part or 0) * unit for part, unit in zip(match.groups(), _UNITS, strict=True))
    amounts = [(float(amount), _UNIT_SECONDS.get(name, 0)) for amount, name in re.findall(_WITH_UNIT, spelled)]
    given = [unit for _, unit in amounts]
    if not given or re.sub(_WITH_UNIT, "", spelled) or given != [unit for unit in _UNITS if unit in given]:
        raise InputError(f"{text!r} is not a duration: write 90 (minutes), 12:00:00, 2-00:00:00, 45s, 1h30m or 2d")
    return math.ceil(round(sum(amount * unit for amount, unit in amounts), 6))


def slurm_time(length: int) -> str:
    if length == 0:
        return "UNLIMITED"
    days, rest = divmod(length, 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return f"{days}-{clock}" if days else clock


def brief_time(length: float) -> str:
    """A duration in its two largest units, such as 1h05m."""
    minutes, rest = divmod(int(length), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def megabytes(text: str) -> int:
    """A memory size in Slurm's megabytes, which are also the unit of a bare number. 0 is all of a node's."""
    match = re.fullmatch(_SIZE, text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size: write 512G, 1.5T or 64000M")
    return math.ceil(float(match[1]) * 1024.0 ** ("kmgt".index(match[2] or "m") - 1))


def slurm_size(size: int) -> str:
    if size == 0:
        return "0"
    return f"{size // 1024}G" if size % 1024 == 0 else f"{size}M"
