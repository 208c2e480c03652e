"""Runs the node's part of `nodes --health` here, with stand-ins for the device tools."""

import subprocess
import tempfile
from pathlib import Path

from slurmrun.accelerators import WITH_DEVICES
from slurmrun.slurm import health
from support.lab import executable


def probe(tools, totals, sees_all_devices=True, configured=None):
    """`tools` gives the exit status and the output of each tool. The others behave as if they were not installed."""
    absent = dict.fromkeys([*(each.tool for each in WITH_DEVICES), "dcgmi", "dmesg"], (127, ""))
    files = [Path(health.__file__).with_suffix(".sh"), *health.accelerator_files()]
    script = "\n".join([*(path.read_text() for path in files), 'examine "$@"'])
    with tempfile.TemporaryDirectory() as folder:
        for tool, (status, text) in (absent | tools).items():
            Path(folder, f"{tool}.txt").write_text(text)
            executable(Path(folder, tool), f"cat {folder}/{tool}.txt; exit {status}")
        argv = ["bash", "-c", script, "health", f"PATH={folder}:$PATH", *(each.name for each in WITH_DEVICES)]
        output = subprocess.run(argv, capture_output=True, check=True).stdout.decode(errors="replace")
    return health.read_health(output, totals, sees_all_devices, configured)
