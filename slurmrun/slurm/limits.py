"""Parses the limits that partitions, QOSs and associations set for one job."""

import re

from msgspec import Struct

from slurmrun.config.units import seconds
from slurmrun.errors import InputError

QOS_FORMAT = "Name,MaxWall,MaxTRES,Flags"
ASSOCIATION_FORMAT = "Account,MaxWall,MaxTRES,QOS,DefaultQOS"


class Limit(Struct, frozen=True):
    owner: str
    seconds: int | None
    tres: dict[str, int]  # such as node and gres/gpu
    words: list[str]  # a QOS's flags, or an association's QOSs
    default_qos: str = ""


def parse_partitions(text: str) -> dict[str, dict[str, str]]:
    """Return the settings of each partition, from `scontrol --oneliner show partition`."""
    lines = (dict(re.findall(r"(\S+?)=(\S*)", line)) for line in text.splitlines())
    return {settings["PartitionName"]: settings for settings in lines if "PartitionName" in settings}


def parse_limits(text: str, kind: str) -> dict[str, Limit]:
    """Return the limits by name, from sacctmgr's output in either of the formats above."""
    limits = {}
    for line in text.splitlines():
        if line.count("|") in (3, 4):
            name, wall, tres, words, *default = line.split("|")
            counts = {key: int(count) for key, count in re.findall(r"([^,=]+)=([0-9]{1,9})(?=,|$)", tres)}
            limits[name] = Limit(f"{kind} {name}", time_limit(wall), counts, words.split(","), "".join(default))
    return limits


def time_limit(text: str) -> int | None:
    try:
        return seconds(text) or None
    except InputError:
        return None
