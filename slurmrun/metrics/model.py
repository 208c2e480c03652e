"""The results of `metrics`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec


class Step(msgspec.Struct, frozen=True):
    step: int
    values: dict[str, float | None]  # By the trainer's own names. None means that it printed nan or inf.


class DeviceSample(msgspec.Struct, frozen=True):
    """A value that the vendor's tool did not report is None. A sample without any values marks a gap."""

    t: int
    utilisation: float | None = None
    memory_used_mb: float | None = None
    memory_total_mb: float | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    errors: float | None = None  # The uncorrected ECC errors of a GPU, or 1 for an NPU whose health is not OK.


class HostSample(msgspec.Struct, frozen=True):
    t: int
    cpu_percent: float | None = None
    memory_used_mb: float | None = None
    memory_total_mb: float | None = None


class Device(msgspec.Struct, frozen=True):
    node: str
    index: int
    samples: list[DeviceSample]


class Host(msgspec.Struct, frozen=True):
    node: str
    samples: list[HostSample]


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    steps: list[Step]
    total_steps: int | None
    time_left_s: int | None
    headline: dict[str, str]  # which metric is the loss, reward, validation, throughput and mfu
    devices: list[Device]
    hosts: list[Host]
    notes: list[str]

    def names(self, patterns: Sequence[str]) -> list[str]:
        """Return the metrics that match any of these shell patterns."""
        known = dict.fromkeys(name for each in self.steps for name in each.values)
        return [name for name in known if any(name == each or fnmatchcase(name, each) for each in patterns)]

    def series(self, name: str) -> list[tuple[int, float | None]]:
        return [(each.step, each.values[name]) for each in self.steps if name in each.values]

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields
