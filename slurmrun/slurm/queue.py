"""Lists the jobs of all users with one squeue."""

import re
import secrets
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from sys import intern
from typing import Any

import msgspec

from slurmrun.config.reader import suggest
from slurmrun.errors import InputError
from slurmrun.runs.site import Site
from slurmrun.slurm import devices
from slurmrun.slurm.fields import FIELD_END, RECORD_END, format_option
from slurmrun.slurm.squeue import FINAL_STATES, STATE_CODES

# JobArrayID is the id as people write it: 186_[0-3], 186_2, 20+0. The name is last, since it may hold anything.
_COLUMNS = (
    *("JobArrayID", "UserName", "Partition", "State", "TimeUsed", "PriorityLong", "Reason", "NumNodes", "NumTasks"),
    *("Sockets", "tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "tres-alloc", "Name"),
)
_ELAPSED = re.compile(r"(?:(?:([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+)")


class QueueEntry(msgspec.Struct, frozen=True, gc=False):
    """A job, a part of a heterogeneous job, a task of an array, or all of an array's tasks that still wait."""

    job_id: str
    name: str
    user: str
    partition: str
    slurm_state: str
    nodes: int
    devices_per_node: int
    elapsed_s: int
    priority: int
    reason: str | None

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def list_queue(
    site: Site, finished: bool, user: str | None, partition: str | None, states: Collection[str], name: str | None
) -> list[QueueEntry]:
    wanted = {_state(each) for each in ([states] if isinstance(states, str) else states)}
    # Other people choose their jobs' names, and must not be able to end a record with one.
    token = secrets.token_hex(4)
    output = site.call(
        "queue",
        format=format_option(_COLUMNS) + token,
        finished=finished or not wanted <= {"PENDING", "RUNNING"},
        user=user,
    )
    return [
        entry
        for entry in parse_queue(output.decode(errors="replace"), token, site.cluster.profile.gres)
        if (not wanted or entry.slurm_state in wanted)
        and (not partition or partition in entry.partition.split(","))
        and (not name or name == entry.name or fnmatchcase(entry.name, name))
        and (finished or wanted or entry.slurm_state not in FINAL_STATES)
    ]


def parse_queue(text: str, token: str, gres: str | None) -> Iterator[QueueEntry]:
    for record in text.split(f"{FIELD_END}{RECORD_END}{token}\n"):
        fields = record.split(FIELD_END, len(_COLUMNS) - 1)
        if len(fields) == len(_COLUMNS):
            job, user, partition, state, elapsed, priority, reason, *size, name = fields
            yield QueueEntry(
                job.rpartition("\n")[2],  # A site's wrapper may print lines before the first record.
                name,
                intern(user),
                intern(partition),
                intern(state),
                *_size(gres, *size),
                _seconds(elapsed),
                _number(priority),
                None if reason in ("", "None") else intern(reason),
            )


@lru_cache(4096)
def _size(gres: str | None, nodes: str, tasks: str, sockets: str, *tres: str) -> tuple[int, int]:
    """Return the number of nodes and the devices per node, rounded up."""
    count = _number(nodes)
    per_node, per_job, per_task, per_socket = (devices.requested(text, gres) for text in tres[:4])
    in_all = per_job or per_task * max(_number(tasks), count) or devices.allocated(tres[4], gres)
    return count, per_node or -(-in_all // max(count, 1)) or per_socket * max(_number(sockets), 1)


def _number(text: str) -> int:
    """Parse a number. Return the lower end of a range, and 0 for N/A."""
    first = text.partition("-")[0]
    return int(first) if first.isdecimal() else 0


def _seconds(text: str) -> int:
    if not (match := _ELAPSED.fullmatch(text)):
        return 0  # Slurm prints INVALID when clocks disagree.
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _state(word: str) -> str:
    state = STATE_CODES.get(word.upper(), word.upper())
    if state not in STATE_CODES.values():
        raise InputError(f"{word!r} is not a Slurm job state; {suggest(state, STATE_CODES.values())}")
    return state
