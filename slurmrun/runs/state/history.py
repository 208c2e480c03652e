"""Lists a run's attempts, with the time that each one spent training and the time that it lost."""

from itertools import dropwhile

from slurmrun.runs.layout import Events
from slurmrun.runs.state.events import Event, first_event, of_kind
from slurmrun.runs.state.run import Attempt, State, timestamp


def history(events: list[Event], until: int, state: State) -> list[Attempt]:
    """`until` is the run's end, or the present."""
    groups: list[list[Event]] = []
    for event in events:
        if event["event"] == Events.START:
            groups.append([event])
        elif groups:
            groups[-1].append(event)
    return [_attempt(own, later, until, state) for own, later in zip(groups, [*groups[1:], []], strict=False)]


def training_share(attempts: list[Attempt], span: int) -> float | None:
    return round(min(1.0, sum(each.trained_s for each in attempts) / span), 3) if attempts and span > 0 else None


def _attempt(events: list[Event], following: list[Event], until: int, state: State) -> Attempt:
    start, stop, end = events[0], first_event(events, Events.STOP), first_event(events, Events.END)
    ended = int(stop.get("at") or stop["t"]) if stop else end.get("t")
    stages = of_kind(events, Events.STAGE)
    began = training_start(events)
    later = [event["t"] for event in dropwhile(lambda event: event["name"] != "train", stages)][1:]
    kept_until = later[0] if later else ended or (following[0]["t"] if following else until)
    lost = 0
    if stop and ended is not None:
        # What a failed attempt did since its last checkpoint has to be done again.
        if began is not None and not later:
            kept_until = min(max(began, int(stop.get("saved") or 0)), ended)
        lost_from = ended if later else start["t"] if began is None else kept_until
        continued = (training_start(following) or following[0]["t"]) if following else until
        lost = max(0, (ended if end else continued) - lost_from)
    if ended is None and state not in ("pending", "running"):
        ended = until
    return Attempt(
        attempt=int(start["attempt"]),
        job_id=start["job"],
        started=timestamp(start["t"]),
        ended=timestamp(ended),
        node_list=first_event(events, Events.NODES).get("names", "").split(),
        cause=stop.get("cause") or None,
        node=stop.get("node") or None,
        trained_s=0 if began is None else max(0, kept_until - began),
        lost_s=lost,
    )


def training_start(events: list[Event]) -> int | None:
    """Return when the latest train stage began its first step, or the stage's start if the job does not record that."""
    began, stage_start = None, 0
    for event in events:
        if event["event"] == Events.STAGE and event["name"] == "train":
            began = stage_start = event["t"]
        elif event["event"] == Events.START_UP:
            began = None
        elif event["event"] == Events.FIRST_STEP:
            began = max(stage_start, int(event["at"] or 0))
    return began
