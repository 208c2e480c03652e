"""Durations and memory sizes, as Slurm and people write them."""

import math
import re

from slurmrun.errors import InputError

_AMOUNT = r"[0-9]{1,9}(?:\.[0-9]{1,6})?"
_WITH_DAYS = re.compile(r"([0-9]{1,9})-([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?")
_CLOCK = re.compile(r"[0-9]{1,9}(?::[0-9]{1,9}){0,2}")
_UNIT_NAMES = ("d|days?", "h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?")
_WITH_UNITS = "".join(f"(?:({_AMOUNT}) ?(?:{names}) ?)?" for names in _UNIT_NAMES)
_SIZE = re.compile(rf"({_AMOUNT}) ?(?:([kmgt])(?:i?b)?)?")
_UNIT_SECONDS = (86400, 3600, 60, 1)


def seconds(text: str) -> int:
    """The length of a duration. 0 is Slurm's "no limit"."""
    spelled = text.strip().lower()
    if spelled in ("infinite", "unlimited"):
        return 0
    if _CLOCK.fullmatch(spelled):
        parts = [int(part) for part in spelled.split(":")]
        units = {1: (60,), 2: (60, 1), 3: (3600, 60, 1)}[len(parts)]
        return sum(part * unit for part, unit in zip(parts, units, strict=True))
    match = _WITH_DAYS.fullmatch(spelled) or re.fullmatch(_WITH_UNITS, spelled)
    if not spelled or not match:
        raise InputError(f"{text!r} is not a duration: write 90 (minutes), 12:00:00, 2-00:00:00, 45s, 1h30m or 2d")
    total = sum(float(part or 0) * unit for part, unit in zip(match.groups(), _UNIT_SECONDS, strict=True))
    return math.ceil(round(total, 6))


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
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size: write 512G, 1.5T or 64000M")
    return math.ceil(float(match[1]) * 1024.0 ** ("kmgt".index(match[2] or "m") - 1))


def slurm_size(size: int) -> str:
    if size == 0:
        return "0"
    return f"{size // 1024}G" if size % 1024 == 0 else f"{size}M"
