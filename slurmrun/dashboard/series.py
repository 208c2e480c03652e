"""Metrics, cut down to what a chart can show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from slurmrun.metrics.model import Metrics

Point = tuple[int, float | None]
_BUCKETS = 500
_DEVICE_PANELS = {
    "Device utilisation (%)": "utilisation",
    "Device memory (GiB)": "memory_used_mb",
    "Temperature (°C)": "temperature_c",
    "Power (W)": "power_w",
    "Device errors": "errors",
}
_HOST_PANELS = {"Host CPU (%)": "cpu_percent", "Host memory (GiB)": "memory_used_mb"}


def thin(points: Sequence[Point]) -> list[Point]:
    """Of each stretch, its lowest and highest points and its first gap: a spike must not be averaged away."""
    if len(points) <= 2 * _BUCKETS:
        return list(points)
    size = -(-len(points) // _BUCKETS)
    kept = {0, len(points) - 1}
    for start in range(0, len(points), size):
        stretch = list(enumerate(points[start : start + size], start))
        if known := [(value, index) for index, (_, value) in stretch if value is not None]:
            kept |= {min(known)[1], max(known)[1]}
        kept.update([index for index, (_, value) in stretch if value is None][:1])
    return [points[index] for index in sorted(kept)]


def curves(metrics: Metrics, extra: str) -> dict[str, Any]:
    """The headline metrics, and one more by name."""
    names = metrics.names(["*"])
    shown = [*metrics.headline.values()] or names[:2]
    shown += [extra] if extra in names else []
    return {"names": names, "notes": metrics.notes, "curves": {name: thin(metrics.series(name)) for name in shown}}


def utilisation(runs: Sequence[Metrics], since: float) -> dict[str, Any]:
    """A panel for each quantity, with a line for each node of each run: the mean of its devices."""
    panels: dict[str, dict[str, list[Point]]] = {title: {} for title in _DEVICE_PANELS | _HOST_PANELS}
    for run in runs:
        for titles, parts in ((_DEVICE_PANELS, run.devices), (_HOST_PANELS, run.hosts)):
            by_node: dict[str, list[Any]] = defaultdict(list)
            for part in parts:
                by_node[part.node] += [sample for sample in part.samples if sample.t >= since]
            for node, samples in by_node.items():
                for title, key in titles.items():
                    line = _combined(samples, key)
                    if any(value is not None for _, value in line):
                        panels[title][f"{node} · {run.id}" if len(runs) > 1 else node] = thin(line)
    notes = [f"{run.id}: {note}" for run in runs for note in run.notes]
    return {"panels": {title: lines for title, lines in panels.items() if lines}, "notes": notes}


def _combined(samples: Iterable[Any], key: str) -> list[Point]:
    at: dict[int, list[float]] = defaultdict(list)
    for sample in samples:
        value = getattr(sample, key)
        at[sample.t] += [] if value is None else [value / 1024 if key.endswith("_mb") else value]
    combine = sum if key == "errors" else fmean
    return [(t, round(combine(values), 2) if values else None) for t, values in sorted(at.items())]
