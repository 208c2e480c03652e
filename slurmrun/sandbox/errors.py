"""The sandbox's error class, and the lines of a program's output that explain a failure."""

import re

from slurmrun.errors import SlurmrunError


class SandboxError(SlurmrunError):
    """The sandbox could not be unpacked, started or stopped."""


def error_lines(output: str) -> str:
    """Return the last error messages in `output`, or its last lines if it has none."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    # Slurm logs this error for each connection that only tests whether it is listening.
    lines = [line for line in lines if "Zero Bytes were transmitted" not in line]
    errors = [line for line in lines if re.search(r"fatal|error|bad |^E:", line, re.IGNORECASE)]
    return "\n".join(f"  {line}" for line in (errors or lines)[-4:]) or "  (it printed nothing)"
