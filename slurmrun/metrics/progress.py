"""Estimates a run's progress from the last step lines of its logs."""

from typing import Any, NamedTuple

from slurmrun.metrics.lines import Series, step_seconds


class Progress(NamedTuple):
    step: int | None = None
    total_steps: int | None = None
    time_left_s: int | None = None


def progress(lines: list[str], planned_steps: str | None, stage: dict[str, Any], trained_s: int | None) -> Progress:
    """`planned_steps` is the total that the job recorded, and `stage` is its latest stage event, which may be empty.

    `trained_s` is the time since the attempt's first step began, or None if the run is not training.
    """
    series = Series()
    for line in lines:
        series.read(line)
    series.total = int(planned_steps) if planned_steps else series.total
    step = max([*series.steps, *([] if series.bar_step is None else [series.bar_step])], default=None)
    if step is None or not series.total or trained_s is None:
        return Progress(step, series.total)
    seconds = step_seconds(series.steps.values())
    if seconds is None and series.bar_left is not None:
        return Progress(step, series.total, series.bar_left)
    if seconds is None and stage and step > (first := _checkpoint(stage)):
        seconds = max(0, trained_s) / (step - first)
    left = None if seconds is None else round(min(max(0, series.total - step) * seconds, 1e9))
    return Progress(step, series.total, left)


def _checkpoint(stage: dict[str, Any]) -> int:
    text = stage.get("checkpoint", "")
    return int(text) if text.isdecimal() and len(text) < 20 else 0
