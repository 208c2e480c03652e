"""The health verdict for a node, from the output of its device tools."""

import pytest
from support.health_probe import probe
from support.printed import DCGM, GPUS, XID

NPUS = """\
| npu-smi 24.1.rc3                 Version: 24.1.rc3                                             |
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip  Phy-ID              | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 1     Ascend910           | OK            | 171.3       39                0    / 0             |
| 0     2                   | 0000:99:00.0  | 64          0    / 0          40112/ 65536         |
+------------------------------------------------------------------------------------------------+
| 1     Ascend910           | {}            | -           38                0    / 0             |
| 1     3                   | 0000:9B:00.0  | 0           0    / 0          2890 / 65536         |
+===========================+===============+====================================================+
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
| 0       0                 | 412345        | python                   | 47890                   |
"""


def health(totals=None, has_all=True, **printed):
    tools = {"nvidia": (0, GPUS), "dmesg": (0, "[0.0] Linux version")} | printed
    names = {"nvidia": "nvidia-smi", "npu": "npu-smi"}
    named = {names.get(name, name): answer for name, answer in tools.items()}
    return probe(named, {"gpu": 8} if totals is None else totals, has_all)


@pytest.mark.parametrize(
    ("printed", "verdict", "words"),
    [
        ({}, "healthy", "dcgmi is not installed"),
        ({"nvidia": (127, "")}, "unknown", "nvidia-smi is not installed"),
        ({"nvidia": (124, "")}, "unknown", "did not answer in time"),
        ({"nvidia": (4, "Failed to initialize NVML: Insufficient Permissions")}, "unknown", "no permission"),
        ({"nvidia": (9, "NVIDIA-SMI has failed because it couldn't communicate")}, "faulty", "has failed"),
        ({"nvidia": (0, GPUS[:-2] + "3")}, "faulty", "3 uncorrected"),
        ({"nvidia": (0, GPUS[:-2] + "[Insufficient Permissions]")}, "unknown", "ECC cannot be read"),
        ({"nvidia": (0, GPUS.replace("0, 0\n", "[N/A], [N/A]\n"))}, "healthy", "keeps no count"),
        ({"nvidia": (15, "Unable to determine the device handle for GPU0000:3B:00.0")}, "faulty", "device handle"),
        ({"totals": {"gpu": 9}}, "warning", "8 of the 9"),
        ({"totals": {"gpu": 9}, "has_all": False}, "unknown", "hidden from this job"),
        ({"totals": {}, "nvidia": (127, "")}, "unknown", "finds a device"),
        ({"dcgmi": (0, DCGM.format("Failure") + "| GPU 2 | NVLink is down |")}, "faulty", "NVLink is down"),
        ({"dcgmi": (1, "Error: Health watches not enabled.")}, "healthy", "not read: dcgmi says"),
        ({"dmesg": (0, XID.format(31))}, "healthy", "application"),
        ({"dmesg": (0, XID.format(999))}, "warning", "catalog"),
        ({"dmesg": (0, "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.")}, "faulty", "code=79"),
        *(
            (
                {"totals": {"npu": 2}, "nvidia": (127, ""), "npu": (0, NPUS.format(state))},
                verdict,
                f"NPU 3 (Ascend910): {state}",
            )
            for state, verdict in {
                "OK": "healthy",
                "Warning": "warning",
                "Alarm": "faulty",
                "UNKNOWN": "unknown",
            }.items()
        ),
    ],
)
def test_verdicts(printed, verdict, words):
    found = health(**printed)
    assert found.verdict == verdict and words in repr(found)
