"""Trainers' step lines. A format is known by its line, whatever framework started the job."""

import math
import re
from collections.abc import Iterable

from msgspec import Struct

# For grep on the cluster: the lines that are worth sending. A bar is tqdm's, for the steps of training.
STEP_ERE = (
    r"step:[0-9]+ - |iteration +[0-9]+/ *[0-9]+ \||\{'[A-Za-z0-9_/.@-]+': |(^|[^a-z_])(global_)?step=[0-9]+|"
    r"Total (training )?steps: "
)
BAR_ERE = r"(^ *|Training Progress: +|Epoch [0-9/]+: +)[0-9]+%\|[^|]*\| *[0-9]+/[0-9]+ \["

_NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|nan|NaN|NAN|inf|INF)"
_COUNT = "([0-9]{1,15})"
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_VERL = re.compile(rf"(?<![\w/])step:{_COUNT} - (.*)")
_VERL_PAIR = re.compile(rf"(.+):(?:[\w.]+\()?({_NUMBER})\)?(?: .*)?")
_MEGATRON = re.compile(rf"iteration +{_COUNT}/ *{_COUNT} \|(.*)")
_MEGATRON_PAIR = re.compile(rf"(.+): +({_NUMBER})")
_TRAINER_PAIR = re.compile(rf"[{{ ]'([^']+)': '?(?:np\.\w+\()?({_NUMBER})\)?'?(?=[,}}])")
_PLAIN_STEP = re.compile(rf"(?<![\w/-])(?:global_)?step={_COUNT}(?:/{_COUNT})?(?![\w.])")
_PLAIN_PAIR = re.compile(rf"(?<![\w/.@-])([A-Za-z_][\w/.@-]*)=({_NUMBER})(?=[\s,;|%\]]|$)")
_BAR = re.compile(
    rf"(^ *|Training Progress: +|Epoch [0-9/]+: +)[0-9]+%\|[^|]*\| *{_COUNT}/{_COUNT} \[([0-9:]+)<([0-9:?]+)"
)
_TOTAL = re.compile(f"Total training steps: {_COUNT}|Total steps: {_COUNT}, num_warmup_steps")
_EPOCHS = re.compile(f"Epoch [0-9]+/{_COUNT}:")
_ROLES = {
    "loss": r"loss|lm loss|train[/_]loss|actor/pg_loss",
    "reward": r"critic/rewards/mean|critic/score/mean|rewards?(/mean)?",
    "validation": r"val-core/.*/(acc|reward)/mean@1|val-core/.*|(eval|val)[/_](acc\w*|loss)",
    "throughput": r"perf/throughput|tokens_per_s(ec(ond)?)?|throughput.*|(train_)?samples_per_s(econd)?",
    "mfu": r"perf/mfu/actor|(train/|perf/)?mfu",
}
_STEP_SECONDS = {"timing_s/step": 1, "perf/time_per_step": 1, "elapsed time per iteration (ms)": 0.001}

Values = dict[str, float | None]


class Series(Struct):
    """What one log has said so far."""

    steps: dict[int, Values] = {}
    total: int | None = None
    bar_step: int | None = None
    bar_left: int | None = None  # tqdm's estimate, in seconds
    # verl's SFT trainer counts its steps across epochs, but draws a bar for each epoch.
    is_verl: bool = False
    stated_total: int | None = None
    epochs_total: int | None = None

    def read(self, line: str) -> None:
        line = _ESCAPES.sub("", line).rstrip()
        if bar := _BAR.search(line):
            self._read_bar(bar)
        if match := _VERL.search(line):
            self._add(int(match[1]), _pairs(_VERL_PAIR, match[2].split(" - ")))
            self.is_verl = True
        elif match := _MEGATRON.search(line):
            self.total = int(match[2])
            self._add(int(match[1]), _with_speed(_pairs(_MEGATRON_PAIR, match[3].split("|"))))
        elif match := _TOTAL.search(line):
            # The second form counts the optimizer's steps, of which a training step may have several.
            self.total = self.stated_total = int(match[1] or self.stated_total or match[2])
            self.is_verl = self.is_verl or match[2] is not None
        elif match := _PLAIN_STEP.search(line):
            values = _numbers(_PLAIN_PAIR.findall(line))
            self.total = _count(values.pop("total_steps", None)) or int(match[2] or 0) or self.total
            self._add(
                int(match[1]), {name: value for name, value in values.items() if name not in ("step", "global_step")}
            )
        elif "'epoch'" in line or "loss'" in line:
            self._read_trainer(_numbers(_TRAINER_PAIR.findall(line)))
        if self.is_verl and self.epochs_total:
            self.total, self.bar_step, self.bar_left = self.stated_total or self.epochs_total, None, None

    def _read_bar(self, bar: re.Match[str]) -> None:
        done, total = int(bar[2]), int(bar[3])
        if epochs := _EPOCHS.match(bar[1]):
            self.epochs_total = _count(int(epochs[1]) * total)
        # The Hugging Face Trainer draws its evaluation's bar just like its training's.
        if bar[1].strip() or total == self.total or not self.steps:
            self.bar_step, self.total = done, total
            clock = bar[5].split(":")
            is_known = all(part.isdecimal() and len(part) < 9 for part in clock) and len(clock) <= 3
            self.bar_left = (
                sum(int(part) * 60**place for place, part in enumerate(reversed(clock))) if is_known else None
            )

    def _read_trainer(self, values: Values) -> None:
        """Its lines have no step: that is the bar's, or without a bar the count of its lines."""
        own = _count(values.pop("step", None) or values.pop("global_step", None))
        last = next(reversed(self.steps), 0)
        self._add(own or self.bar_step or (last + 1 if "loss" in values else last), values)

    def _add(self, step: int, values: Values) -> None:
        if values:
            self.steps.setdefault(step, {}).update(values)


def _count(value: float | None) -> int | None:
    return int(value) if value and 0 < value < 1e15 else None


def _pairs(pattern: re.Pattern[str], parts: list[str]) -> Values:
    return _numbers((match[1], match[2]) for part in parts if (match := pattern.fullmatch(part.strip())))


def _numbers(pairs: Iterable[tuple[str, str]]) -> Values:
    return {name: number if math.isfinite(number := float(text)) else None for name, text in pairs}


def _with_speed(values: Values) -> Values:
    """Without padding Megatron cannot count tokens, so its speed is in samples."""
    batch, elapsed = values.get("global batch size"), values.get("elapsed time per iteration (ms)")
    if batch and elapsed and math.isfinite(speed := batch / elapsed * 1000):
        values["samples_per_s"] = round(speed, 3)
    return values


def headline(names: Iterable[str]) -> dict[str, str]:
    known = list(names)
    found = {}
    for role, pattern in _ROLES.items():
        choices = re.split(r"\|(?![^(]*\))", pattern)  # in the order of preference
        if name := next((name for choice in choices for name in known if re.fullmatch(choice, name)), None):
            found[role] = name
    return found


def step_seconds(recent: Iterable[Values]) -> float | None:
    """The mean of the step times that the trainer printed."""
    printed = ((values.get(name) or 0) * unit for values in recent for name, unit in _STEP_SECONDS.items())
    times = [time for time in printed if 0 < time < 1e9]
    return sum(times) / len(times) if times else None
