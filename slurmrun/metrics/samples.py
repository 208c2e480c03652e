"""Parses the device and host samples that a job writes, and finds idle devices and slow nodes in them."""

import math
import statistics
from typing import NamedTuple

from slurmrun.metrics.model import Device, DeviceSample, Host, HostSample

_IDLE_PERCENT = 5
_RECENT_SAMPLES = 30


class Sample(NamedTuple):
    """`T SINCE CPU,USED,TOTAL INDEX,UTILISATION,...;... .`, where SINCE is when sampling last started on the node."""

    t: int
    since: int
    host: HostSample
    devices: dict[int, DeviceSample]


def parse_sample(line: str) -> Sample | None:
    words = line.split(" ")
    # A longer time is an incomplete line joined to the next one. Accepting it would hide all later samples.
    if len(words) != 5 or words[4] != "." or not all(word.isdecimal() and len(word) <= 10 for word in words[:2]):
        return None
    t = int(words[0])
    rows = (part.split(",") for part in words[3].split(";"))
    devices = {
        int(row[0]): DeviceSample(t, *map(_number, row[1:])) for row in rows if len(row) == 7 and row[0].isdecimal()
    }
    return Sample(t, int(words[1]), HostSample(t, *map(_number, words[2].split(",")[:3])), devices)


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def thin(lines: list[str]) -> list[str]:
    """Drop old samples by the same rule as the job does, so that the client's copy also stays small."""
    times = [int(line.partition(" ")[0]) for line in lines]
    kept, last = [], -math.inf
    for t, line in zip(times, lines, strict=True):
        age = times[-1] - t
        if t - last >= (0 if age <= 3600 else 120 if age <= 86400 else max(120, (times[-1] - times[0]) / 1000)):
            kept.append(line)
            last = t
    return kept


def arrange(by_node: dict[str, list[str]]) -> tuple[list[Device], list[Host]]:
    devices, hosts = [], []
    for node, lines in sorted(by_node.items()):
        samples: list[Sample] = []
        for sample in filter(None, map(parse_sample, lines)):
            if samples and sample.since != samples[-1].since and sample.t > samples[-1].t + 1:
                samples.append(Sample(samples[-1].t + 1, 0, HostSample(samples[-1].t + 1), {}))
            samples.append(sample)
        hosts.append(Host(node, [sample.host for sample in samples]))
        for index in sorted({index for sample in samples for index in sample.devices}):
            devices.append(Device(node, index, [each.devices.get(index, DeviceSample(each.t)) for each in samples]))
    return devices, hosts


def observations(devices: list[Device], since: int, until: int) -> list[str]:
    """Describe idle devices and slow nodes, from the last samples that were taken during training."""
    loads: dict[str, dict[int, float]] = {}
    notes = []
    for device in devices:
        recent = [each for each in device.samples if since <= each.t <= until][-_RECENT_SAMPLES:]
        if len(values := [each.utilisation for each in recent if each.utilisation is not None]) >= 3:
            loads.setdefault(device.node, {})[device.index] = statistics.fmean(values)
        if any(each.errors for each in recent):
            notes.append(f"device {device.index} of {device.node} reports errors; see `slurmrun nodes --health`")
    busy = {}
    for node, own in loads.items():
        if idle := [str(index) for index, load in own.items() if load < _IDLE_PERCENT]:
            notes.append(
                f"idle on {node}: device{'s' * (len(idle) > 1)} {', '.join(idle)}, under {_IDLE_PERCENT}% busy"
            )
        if working := [load for load in own.values() if load >= _IDLE_PERCENT]:
            busy[node] = statistics.fmean(working)
    # The other nodes wait for a slow node inside collective operations, and count as busy while they wait.
    for node, load in busy.items():
        others = [value for name, value in busy.items() if name != node]
        if others and load < 0.75 * (usual := statistics.median(others)):
            notes.append(f"{node} may be straggling: its devices are {load:.0f}% busy, and the others' {usual:.0f}%")
    return notes
