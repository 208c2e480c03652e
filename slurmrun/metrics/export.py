"""Exports metrics as CSV, in Prometheus' text format, or as a plot."""

import csv
import io
import os
from collections.abc import Sequence

from slurmrun import quoting
from slurmrun.errors import InputError
from slurmrun.metrics.model import Metrics

_DEVICE_GAUGES = ("utilisation", "memory_used_mb", "memory_total_mb", "temperature_c", "power_w", "errors")
_HOST_GAUGES = ("cpu_percent", "memory_used_mb", "memory_total_mb")


def metrics_csv(runs: Sequence[Metrics]) -> str:
    """Return CSV with one row per run and step, and one column per metric."""
    names = list(dict.fromkeys(name for run in runs for step in run.steps for name in step.values))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "name", "step", *map(quoting.spreadsheet, names)])
    for run in runs:
        labels = [quoting.spreadsheet(run.id), quoting.spreadsheet(run.name)]
        writer.writerows([*labels, step.step, *map(step.values.get, names)] for step in run.steps)
    return text.getvalue()


def metrics_prometheus(runs: Sequence[Metrics]) -> str:
    """Return the latest values, as gauges in Prometheus' text format."""
    gauges: dict[str, list[str]] = {}

    def add(gauge: str, value: float | None, **labels: str | int) -> None:
        if value is not None:
            pairs = ",".join(f"{key}={quoting.prometheus(str(text))}" for key, text in labels.items())
            gauges.setdefault(f"slurmrun_{gauge}", []).append(f"{{{pairs}}} {value}")

    for run in runs:
        add("step", run.steps[-1].step if run.steps else None, run=run.id)
        add("total_steps", run.total_steps, run=run.id)
        add("time_left_seconds", run.time_left_s, run=run.id)
        for name, value in {name: value for step in run.steps for name, value in step.values.items()}.items():
            add("metric", float("nan") if value is None else value, run=run.id, name=name)
        for device in run.devices:
            for key in _DEVICE_GAUGES:
                add(
                    f"device_{key}", getattr(device.samples[-1], key), run=run.id, node=device.node, device=device.index
                )
        for host in run.hosts:
            for key in _HOST_GAUGES if host.samples else ():
                add(f"host_{key}", getattr(host.samples[-1], key), run=run.id, node=host.node)
    return "".join(
        f"# TYPE {name} gauge\n" + "".join(f"{name}{row}\n" for row in rows) for name, rows in gauges.items()
    )


def plot_metrics(runs: Sequence[Metrics], path: str | os.PathLike[str], names: Sequence[str] = ()) -> None:
    """Plot these metrics, or the headline ones, with one line per run. The file's extension selects the format."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise InputError("a plot needs matplotlib: install slurmrun's `plot` extra") from None
    panels = list(names or dict.fromkeys(name for run in runs for name in run.headline.values()))
    if not panels:
        raise InputError("there is nothing to plot: no step has been logged yet")
    figure = Figure(figsize=(8, 0.6 + 2.4 * len(panels)), layout="constrained")
    for place, name in enumerate(panels):
        axes = figure.add_subplot(len(panels), 1, place + 1)
        for run in runs:
            points = run.series(name)
            values = [float("nan") if value is None else value for _, value in points]
            axes.plot([step for step, _ in points], values, label=run.id, marker="." if len(points) < 40 else "")
        axes.set_title(name, loc="left", parse_math=False)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.axes[-1].set_xlabel("step")
    try:
        figure.savefig(path)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
