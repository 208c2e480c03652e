"""The transport for a login node: bash on this machine."""

import os
import shutil
from functools import partial

from slurmrun.errors import UnreachableError
from slurmrun.transport import framing
from slurmrun.transport.base import Link, Transport, shell_ended
from slurmrun.transport.process import ProcessLink


class Local(Transport):
    def __init__(self) -> None:
        super().__init__("this machine")

    def _open(self) -> Link:
        # Debian's /etc/profile resets PATH, which deactivates the user's venv. So use a login shell only to find Slurm.
        _, *arguments = framing.shell(login=shutil.which("sbatch") is None)
        try:
            return ProcessLink(["/bin/sh", *arguments], os.environ, partial(shell_ended, self._where), detach=True)
        except OSError as error:
            raise UnreachableError(f"this machine: cannot start a shell: {error.strerror}") from None

    def close(self) -> None:
        """There is no connection to close."""
