"""Slurm is real here. nvidia-smi, npu-smi, dcgmi and dmesg are stand-ins."""

import shutil
from pathlib import Path

import pytest
from support.lab import until

from slurmrun import Client, InputError
from slurmrun.slurm.health import read_health

GPUS = "".join(f"{index}, NVIDIA H100 80GB HBM3, 41, 0, 0\n" for index in range(8))
DCGM = "| Health Monitor Report |\n+====+====+\n| Overall Health   | {}    |\n"
XID = "[8123.456789] NVRM: Xid (PCI:0000:3b:00): {}, pid='<unknown>', name=<unknown>, text"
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


def occupy(lab, node, *options):
    job = lab.slurm("sbatch", "--parsable", "-o/dev/null", "--mem=1G", "-w", node, *options, "--wrap=sleep 300").strip()
    until(lambda: job in lab.slurm("squeue", "--states=R", "--format=%i").split())
    return job


@pytest.fixture
def gpu_lab(own_lab):
    lab = own_lab()
    lab.configure(accelerator="nvidia")
    lab.wrap("nvidia-smi", f"printf '{GPUS}'")
    lab.wrap("dcgmi", f"printf '{DCGM.format('Healthy')}'")
    lab.wrap("dmesg", "echo '[0.0] Linux version'")
    until(lambda: lab.slurm("sinfo", "--noheader", "--format=%T").split() == ["idle"])
    return lab


def test_free_devices_and_whole_nodes(gpu_lab):
    lab = gpu_lab
    occupy(lab, "n1", "--gres=gpu:3")
    lab.slurm("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=fan | 2 broke")
    nodes = lab.json("nodes")
    assert [(each["name"], each["state"], each["devices_free"], each["is_free"]) for each in nodes] == [
        ("n1", "mixed", 5, False),
        ("n2", "drained", 0, False),
        ("n3", "idle", 8, True),
        ("n4", "idle", 8, True),
    ]
    assert [each["reason"] for each in nodes] == [None, "fan | 2 broke", None, None]
    assert (nodes[0]["partitions"], nodes[0]["devices_total"]) == (["main", "short", "urgent"], 8)
    assert "2 of 4 whole nodes free; 21 of 32 devices free, 5 of them" in lab.cli("nodes").stdout
    assert "no node named 'n9'" in lab.cli("nodes", "--health", "n9", status=2).stderr


def test_health_by_a_job_or_inside_ones_own(gpu_lab):
    lab = gpu_lab
    own = occupy(lab, "n1", "--exclusive", "--gres=gpu:8")
    lab.slurm("scontrol", "update", "NodeName=n4", "State=DRAIN", "Reason=repair")
    lab.wrap(
        "dmesg",
        f"""case $SLURMD_NODENAME in
        n1) [[ $SLURM_JOB_ID == {own} ]] && echo "{XID.format(79)}"; yes "{XID.format(13)}" | head -n 5000 ;;
        n2) echo 'dmesg: read kernel buffer failed: Operation not permitted' >&2; exit 1 ;;
        *) echo '[0.0] Linux version' ;;
        esac; true""",
    )
    n1, n2, n3, n4 = (each["health"] for each in lab.json("nodes", "--health"))
    assert lab.queue() == [own]
    assert (n1["verdict"], [xid["code"] for xid in n1["xids"]]) == ("faulty", [13, 79])
    assert "fallen off the bus" in n1["xids"][1]["meaning"]
    assert not n2["xids_read"] and "no permission" in n2["notes"][0]
    assert (n3["verdict"], n3["dcgm"], len(n3["devices"]), n3["notes"]) == ("healthy", "Healthy", 8, [])
    assert n4["verdict"] == "unknown" and "drained" in n4["notes"][0]
    shown = lab.cli("nodes", "--health", "n2").stdout
    assert "no permission" in shown and "XID: none" not in shown and "n3" not in shown


def test_a_probe_does_not_wait_for_a_busy_node(gpu_lab):
    lab = gpu_lab
    jobs = {occupy(lab, "n1", "--exclusive"), occupy(lab, "n2", "--mem=0")}
    lab.wrap("squeue", 'if [[ $* == *RUNNING* ]]; then exit 0; fi; exec "$real" "$@"')  # They are someone else's.
    for node in lab.json("nodes", "--health", "n1,n2"):
        assert node["health"]["verdict"] == "unknown" and "it is busy" in node["health"]["notes"][0]
    assert set(lab.queue()) == jobs


def health(totals=None, has_all=True, **said):
    tools = {"nvidia": (0, GPUS), "npu": (127, ""), "dcgmi": (127, ""), "dmesg": (0, "")} | said
    names = {"nvidia": "nvidia-smi", "npu": "npu-smi"}
    report = "".join(f"\x1e{names.get(name, name)} {status}\n{text}\n" for name, (status, text) in tools.items())
    return read_health(report, {"gpu": 8} if totals is None else totals, has_all)


@pytest.mark.parametrize(
    ("said", "verdict", "words"),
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
def test_verdicts(said, verdict, words):
    found = health(**said)
    assert found.verdict == verdict and words in repr(found)


def test_storage_and_script(lab):
    odd = lab.shared / "my 'models'"
    odd.mkdir()
    lab.configure(paths={"models": str(odd)})
    with Client(lab.path) as client:
        places = client.storage()
        assert [(each.name, each.path, each.exists) for each in places] == [
            ("workdir", str(lab.workdir), False),
            ("models", str(odd), True),
            ("datasets", f"{lab.workdir}/datasets", False),
        ]
        assert all(0 < each.free_bytes <= each.total_bytes == shutil.disk_usage(odd).total for each in places)
        run = lab.launch("true")
        assert client.script("last") == Path(run["dir"], "job.sbatch").read_text()
        with pytest.raises(InputError, match="no run"):
            client.script("absent")
