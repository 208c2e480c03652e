"""Writes the cluster profile of a sandbox."""

import json
import shlex
import sys
from pathlib import Path

from slurmrun.sandbox.layout import CLUSTER, Layout
from slurmrun.sandbox.slurm import CPUS, DEVICES, MEMORY_MB


def write(layout: Layout) -> None:
    layout.profile.write_text(
        f"""\
# The sandbox: a real Slurm cluster on this machine's loopback. Each start overwrites this file.
host: {CLUSTER}
ssh_config: {_yaml(layout.ssh_config)}
workdir: {_yaml(layout.workdir)}
# Jobs run on this machine, without a container.
container: none
# The resources per node in Slurm's configuration. The devices do not exist, and all nodes share this machine.
node: {{devices: {DEVICES}, cpus: {CPUS}, memory: {MEMORY_MB}M}}
# A login shell resets PATH, and the sandbox's Slurm commands are in a folder of their own.
login_setup:
  - {_yaml(_put_on_path(layout.bin))}
# Jobs use the Python that started the sandbox, and the programs that are installed with it.
host_setup:
  - {_yaml(_put_on_path(Path(sys.executable).parent))}
""",
        encoding="utf-8",
    )


def _put_on_path(folder: Path) -> str:
    return f"export PATH={shlex.quote(str(folder))}:$PATH"


def _yaml(value: str | Path) -> str:
    return json.dumps(str(value), ensure_ascii=False)
