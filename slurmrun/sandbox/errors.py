"""The sandbox's own failure, and the line of a program's output that explains it."""

import re

from slurmrun.errors import SlurmrunError


class SandboxError(SlurmrunError):
    """The sandbox could not be unpacked, started or stopped."""


def telling_lines(output: str) -> str:
    """The last complaints in `output`, or else its last lines."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    # What Slurm says of the connections that only ask whether it listens.
    lines = [line for line in lines if "Zero Bytes were transmitted" not in line]
    complaints = [line for line in lines if re.search(r"fatal|error|bad |^E:", line, re.IGNORECASE)]
    return "\n".join(f"  {line}" for line in (complaints or lines)[-4:]) or "  (it printed nothing)"
