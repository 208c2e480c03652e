"""The JSON lines under a run's state/. One that is torn, or lacks what its readers count on, is passed over."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from slurmrun.runs.state.run import State

Event = dict[str, Any]

_NUMBERS = ("t", "submission")  # All else that a job writes is text.
_REQUIRED = {
    "start": {"attempt"},
    "nodes": {"names"},
    "stage": {"name"},
    "first-step": {"at"},
    "plan": {"total_steps"},
    "warning": {"text"},
    "stop": {"attempt", "stage", "cause", "category", "exit_code"},
    "end": {"state", "exit_code", "reason"},
}
_FORMS = {
    "attempt": re.compile("[0-9]{1,10}"),
    "total_steps": re.compile("[0-9]{1,15}"),
    "state": re.compile("|".join(get_args(State))),
    **dict.fromkeys(("at", "saved", "exit_code"), re.compile("[0-9]{0,10}")),
}


def read_events(lines: list[str]) -> list[Event]:
    return [
        event
        for event in _objects(lines)
        if event.keys() >= {"event", "job", *_REQUIRED.get(event.get("event", ""), ())}
    ]


def read_submission(lines: list[str]) -> Event:
    return next(_objects(lines), {})


def _objects(lines: list[str]) -> Iterator[Event]:
    for line in lines:
        try:
            # A later writer adds its whole line to one that a crash tore.
            found = json.loads(line[max(line.rfind('{"t": '), 0) :])
        except (ValueError, RecursionError):
            continue
        if isinstance(found, dict) and "t" in found and all(_fits(*pair) for pair in found.items()):
            yield found


def _fits(key: str, value: Any) -> bool:
    if key in _NUMBERS:
        return isinstance(value, int) and 0 <= value < 10**10
    return isinstance(value, str) and (key not in _FORMS or bool(_FORMS[key].fullmatch(value)))
