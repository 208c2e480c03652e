"""A node's health, from what remote/health.sh collected on it."""

import re
from collections.abc import Mapping
from typing import get_args

from msgspec import Struct

from slurmrun.slurm import xids
from slurmrun.slurm.xids import Verdict

_GPU_LOST = re.compile("Unable to determine the device handle|fallen off the bus|GPU is lost|requires reset")
_NO_DRIVER = re.compile("NVIDIA-SMI has failed|No devices were found|dcmi (model initialized|module initialize) failed")
_DENIED = re.compile("not permitted|permission|not authorized|non-root", re.I)
_BUSY = re.compile("busy|Immediate execution impossible|temporarily (disabled|unavailable)", re.I)
_NPU: dict[str, Verdict] = {"OK": "healthy", "Warning": "warning", "Alarm": "faulty", "Critical": "faulty"}
_DCGM: dict[str, Verdict] = {"Healthy": "healthy", "Warning": "warning", "Failure": "faulty"}


class Xid(Struct, frozen=True):
    code: int
    meaning: str
    line: str


class Health(Struct, frozen=True, kw_only=True):
    """`healthy` needs a good answer from every device. `notes` says what could not be read, and why."""

    verdict: Verdict
    devices: list[str] = []
    dcgm: str = "not read"
    xids: list[Xid] = []
    xids_read: bool = False  # whether no XIDs means that there are none
    notes: list[str] = []


def unknown(note: str) -> Health:
    return Health(verdict="unknown", notes=[note])


def read_health(report: str, totals: Mapping[str, int], has_all: bool) -> Health:
    """`totals` are Slurm's devices by kind, and `has_all` says that the probe was given every one."""
    sections = {
        name: (int(status), text.strip())
        for name, status, text in re.findall("\x1e(\\S+) ([0-9]+)\n([^\x1e]*)", report)
    }
    if len(sections) < 4:
        said = _last_line(report.partition("\x1e")[0]) or "the probe did not finish"
        return unknown(f"not probed: it is busy ({said})" if _BUSY.search(said) else f"not probed: {said}")
    reading = _Reading()
    for tool, read in (("nvidia-smi", reading.gpus), ("npu-smi", reading.npus)):
        expected = sum(count for kind, count in totals.items() if _tool(kind) == tool)
        if expected or sections[tool][0] != 127:
            reading.check_count(tool, *sections[tool], read(sections[tool][1]), expected, has_all)
    if not reading.devices and not reading.notes:
        reading.notes.append("neither nvidia-smi nor npu-smi finds a device here")
    dcgm, found = reading.dcgm(*sections["dcgmi"]), reading.kernel_log(*sections["dmesg"])
    verdicts: list[Verdict] = [*reading.verdicts, "healthy" if reading.devices else "unknown"]
    return Health(
        verdict=max(verdicts, key=get_args(Verdict).index),
        devices=reading.devices,
        dcgm=dcgm,
        xids=found or [],
        xids_read=found is not None,
        notes=reading.notes,
    )


class _Reading:
    def __init__(self) -> None:
        self.verdicts: list[Verdict] = []
        self.devices: list[str] = []
        self.notes: list[str] = []

    def device(self, verdict: Verdict, text: str) -> None:
        self.verdicts.append(verdict)
        self.devices.append(text)

    def gpus(self, text: str) -> int:
        before = len(self.devices)
        for line in text.splitlines():
            fields = line.split(", ")
            if _GPU_LOST.search(line):
                self.device("faulty", f"GPU {fields[0]} requires a reset" if fields[0].isdecimal() else line)
            elif len(fields) >= 5 and fields[0].isdecimal():
                *name, heat, corrected, uncorrected = fields[1:]
                title = f"GPU {fields[0]} ({', '.join(name)}{f', {heat} C' if heat.isdecimal() else ''})"
                if uncorrected.isdecimal():
                    ecc = f"ECC errors: {uncorrected} uncorrected, {corrected} corrected"
                    self.device("faulty" if int(uncorrected) else "healthy", f"{title}: {ecc}")
                elif "Error" in line or _DENIED.search(line):
                    self.device("unknown", f"{title}: ECC cannot be read: {uncorrected}")
                else:
                    self.device("healthy", f"{title}: answers, but keeps no count of ECC errors")
        return len(self.devices) - before

    def npus(self, text: str) -> int:
        # A chip has two rows. Where a card has two chips, the device's id is the second number of the second.
        chips = re.findall(
            r"(?m)^\| *([0-9]+) +([^|]+?) *\| *([A-Za-z]+) *\|.*\n\| *[0-9]+ *([0-9]*) *\|",
            text.partition("Process id")[0],
        )
        for card, name, state, chip in chips:
            self.device(_NPU.get(state, "unknown"), f"NPU {chip or card} ({name}): {state}")
        return len(chips)

    def check_count(self, tool: str, status: int, text: str, seen: int, expected: int, has_all: bool) -> None:
        if not expected:
            return  # An image may have the tool on nodes that have no such devices.
        if not seen:
            self.notes.append(f"devices not read: {_trouble(tool, status, text)}")
            self.verdicts.append("faulty" if has_all and _NO_DRIVER.search(text) else "unknown")
        elif seen < expected:
            why = "" if has_all else "; the others may be hidden from this job"
            self.notes.append(f"{tool} shows {seen} of the {expected} devices that Slurm lists{why}")
            self.verdicts.append("warning" if has_all else "unknown")

    def dcgm(self, status: int, text: str) -> str:
        # It exits with 0 on a failure too.
        if not (match := re.search(r"Overall Health *\| *(\w+)", text)):
            return f"not read: {_trouble('dcgmi', status, text)}"
        self.verdicts.append(_DCGM.get(match[1], "unknown"))
        details = " ".join(re.sub(r"[|+]|[-=]{2,}>?|->", " ", text[match.end() :]).split())
        return f"{match[1]}: {details[:600]}" if details and match[1] != "Healthy" else match[1]

    def kernel_log(self, status: int, text: str) -> list[Xid] | None:
        if status:
            self.notes.append(f"XID codes not read from the kernel log: {_trouble('dmesg', status, text)}")
            return None
        found = []
        for line in sorted(text.splitlines()):
            match = re.search(r"NVRM: Xid \([^)]*\): ([0-9]{1,9})", line)
            # Some drivers log a lost GPU with no code.
            if match or ("fallen off the bus" in line and "): 79," not in text):
                code = int(match[1]) if match else 79
                verdict, meaning = xids.explain(code)
                self.verdicts.append(verdict)
                found.append(Xid(code, meaning, line))
        return found


def _tool(kind: str) -> str:
    return "nvidia-smi" if "gpu" in kind.lower() else "npu-smi"


def _trouble(tool: str, status: int, text: str) -> str:
    if status == 127:
        return f"{tool} is not installed"
    if status in (124, 137):
        return f"{tool} did not answer in time"
    if _DENIED.search(text):
        return f"you have no permission ({_last_line(text)})"
    return f"{tool} says: {_last_line(text)}" if text else f"{tool} shows nothing"


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300]
