"""The transport for a login node: bash on this machine."""

import os
import shutil

from slurmrun.errors import UnreachableError
from slurmrun.transport import framing
from slurmrun.transport.base import Link, Transport, last_line
from slurmrun.transport.process import ProcessLink


class Local(Transport):
    def __init__(self) -> None:
        super().__init__("this machine")

    def _open(self) -> Link:
        # Debian's /etc/profile resets PATH, which would lose the user's venv: log in only to find Slurm.
        _, *arguments = framing.shell(login=shutil.which("sbatch") is None)
        try:
            return ProcessLink(["/bin/sh", *arguments], os.environ, _killed, detach=True)
        except OSError as error:
            raise UnreachableError(f"this machine: cannot start a shell: {error.strerror}") from None

    def close(self) -> None:
        """Nothing outlives a command."""


def _killed(stderr: str) -> UnreachableError:
    said = last_line(stderr)
    return UnreachableError(f"this machine: the shell ended before the command did{said and ': '}{said}")
