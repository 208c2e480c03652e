"""Nodes and partitions as sinfo lists them."""

from msgspec import Struct

from slurmrun.slurm.fields import format_option, gres_counts, records

_COLUMNS = ("NodeList", "Partition", "CPUs", "Memory", "Gres", "Time")
FORMAT = format_option(_COLUMNS)


class PartitionNode(Struct, frozen=True):
    """A node in one of its partitions."""

    name: str
    partition: str
    is_default: bool
    cpus: int
    megabytes: int
    gres: dict[str, int]
    time_limit: str


def parse_nodes(text: str) -> list[PartitionNode]:
    return [
        PartitionNode(
            name, partition.rstrip("*"), partition.endswith("*"), int(cpus), int(memory), gres_counts(gres), time
        )
        for name, partition, cpus, memory, gres, time in records(text, len(_COLUMNS))
        if cpus.isdecimal() and memory.isdecimal()
    ]
