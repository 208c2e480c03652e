"""A node's health according to nvidia-smi, DCGM and the XID codes in the kernel log."""

import re
from collections.abc import Iterator

from slurmrun.accelerators.health import NO_PERMISSION, NodeReport, Verdict, Xid
from slurmrun.accelerators.nvidia import xids

_GPU_LOST = re.compile("Unable to determine the device handle|fallen off the bus|GPU is lost|requires reset")
_DCGM_VERDICTS: dict[str, Verdict] = {"Healthy": "healthy", "Warning": "warning", "Failure": "faulty"}
_FALLEN_OFF_THE_BUS = 79


def read(report: NodeReport) -> None:
    gpus = list(_gpus(report.sections["nvidia-smi"].text))
    report.add_devices("nvidia-smi", gpus, no_driver="NVIDIA-SMI has failed|No devices were found")
    _read_dcgm(report)
    _read_kernel_log(report)


def _gpus(text: str) -> Iterator[tuple[Verdict, str]]:
    for line in text.splitlines():
        fields = line.split(", ")
        if _GPU_LOST.search(line):
            yield "faulty", f"GPU {fields[0]} requires a reset" if fields[0].isdecimal() else line
        elif len(fields) >= 5 and fields[0].isdecimal():
            *name, temperature, corrected, uncorrected = fields[1:]
            title = f"GPU {fields[0]} ({', '.join(name)}{f', {temperature} C' if temperature.isdecimal() else ''})"
            if uncorrected.isdecimal():
                ecc = f"ECC errors: {uncorrected} uncorrected, {corrected} corrected"
                yield "faulty" if int(uncorrected) else "healthy", f"{title}: {ecc}"
            elif "Error" in line or NO_PERMISSION.search(line):
                yield "unknown", f"{title}: ECC cannot be read: {uncorrected}"
            else:
                yield "healthy", f"{title}: answers, but keeps no count of ECC errors"


def _read_dcgm(report: NodeReport) -> None:
    section = report.sections["dcgmi"]
    # dcgmi exits with status 0 even if it has failed.
    if not (match := re.search(r"Overall Health *\| *(\w+)", section.text)):
        report.dcgm = f"not read: {section.failure}"
        return
    report.verdicts.append(_DCGM_VERDICTS.get(match[1], "unknown"))
    details = " ".join(re.sub(r"[|+]|[-=]{2,}>?|->", " ", section.text[match.end() :]).split())
    report.dcgm = f"{match[1]}: {details[:600]}" if details and match[1] != "Healthy" else match[1]


def _read_kernel_log(report: NodeReport) -> None:
    section = report.sections["dmesg"]
    if section.status:
        report.log_notes.append(f"XID codes not read from the kernel log: {section.failure}")
        return
    report.xids = []
    for line in sorted(section.text.splitlines()):
        match = re.search(r"NVRM: Xid \([^)]*\): ([0-9]{1,9})", line)
        # Some drivers log a lost GPU without a code.
        if match or ("fallen off the bus" in line and f"): {_FALLEN_OFF_THE_BUS}," not in section.text):
            code = int(match[1]) if match else _FALLEN_OFF_THE_BUS
            verdict, meaning = xids.explain(code)
            report.verdicts.append(verdict)
            report.xids.append(Xid(code, meaning, line))
