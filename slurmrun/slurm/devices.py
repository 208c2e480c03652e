"""Which generic resources are accelerators, and how many of them a job has asked for."""

import re

from slurmrun.accelerators import WITH_DEVICES
from slurmrun.slurm.fields import gres_counts


def is_device(name: str, own: str | None) -> bool:
    """`own` is the profile's `gres`, which may have any name. gpumem and gpuutil are measurements."""
    is_known = any(re.search(each.gres_pattern, name, re.IGNORECASE) for each in WITH_DEVICES)
    return name == own or (is_known and not re.search("mem|util", name))


def requested(text: str, own: str | None) -> int:
    """From `gres:gpu:2` or `gres/gpu:h100=2`."""
    return sum(count for name, count in gres_counts(text).items() if is_device(name, own))


def allocated(text: str, own: str | None) -> int:
    """From `cpu=8,gres/gpu=2,gres/gpu:h100=2`, which counts a device both under its name and under its type."""
    typed: dict[str, int] = {}
    plain: dict[str, int] = {}
    for name, kind, count in re.findall(r"gres[/:]([^,:=]+)(:[^,=]+)?=([0-9]{1,9})", text):
        counts = typed if kind else plain
        counts[name] = counts.get(name, 0) + int(count)
    return sum(count for name, count in (typed | plain).items() if is_device(name, own))
