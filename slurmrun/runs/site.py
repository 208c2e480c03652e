"""Calls bash functions on a cluster's login node. Each call is one remote command."""

import logging
import posixpath
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from slurmrun.config.cluster import Cluster
from slurmrun.errors import InputError, RefusedError, SlurmrunError, UnreachableError
from slurmrun.runs import scripts
from slurmrun.runs.scripts import Setting
from slurmrun.transport import Stream, Transport, connect

log = logging.getLogger("slurmrun")
_ERRORS: dict[int, type[SlurmrunError]] = {2: InputError, 3: UnreachableError, 4: RefusedError}
_NO_SLURM = 5


class Site:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        profile = cluster.profile
        self.transport: Transport = connect(profile.host, ssh_config=profile.ssh_config, kind=profile.transport)

    def start(
        self,
        function: str,
        arguments: Sequence[str] = (),
        stdin: Iterable[bytes] = (),
        extra_files: Sequence[Path] = (),
        /,
        **settings: Setting,
    ) -> Stream:
        """Start a function of scripts.FILES. The settings become variables, and `extra_files` adds more bash."""
        workdir = posixpath.normpath(self.cluster.profile.workdir)
        script = scripts.assemble(function, arguments, extra_files, workdir, settings)
        return self.transport.stream(script, stdin, prelude="\n".join(self.cluster.profile.login_setup))

    def finish(self, stream: Stream) -> None:
        """Raise the error that the finished command reported, or log its warnings."""
        stderr = stream.stderr.strip()
        if stream.status == _NO_SLURM:
            raise InputError(self._no_slurm(stream.startup.strip()))
        if stream.status == RefusedError.exit_status:
            raise RefusedError(f"Slurm refused: {stderr}")
        if stream.status:
            raise _ERRORS.get(stream.status, InputError)(
                stderr or f"a command on the cluster ended with {stream.status}"
            )
        for line in stderr.splitlines():
            log.warning(line)

    def read(self, stream: Stream) -> bytes:
        with stream:
            output = b"".join(stream)
        self.finish(stream)
        return output

    def call(
        self, function: str, arguments: Sequence[str] = (), extra_files: Sequence[Path] = (), /, **settings: Setting
    ) -> bytes:
        return self.read(self.start(function, arguments, (), extra_files, **settings))

    def _no_slurm(self, startup: str) -> str:
        if self.cluster.path is None and not self.cluster.profile.host and not shutil.which("sbatch"):
            return (
                "sbatch: command not found on this machine. Name a cluster with --cluster (see `slurmrun cluster add`, "
                "and `login_setup` for a module), or try one here with `slurmrun sandbox up`"
            )
        # Lmod prints several lines of advice after the line that names the cause.
        lines = [line for line in startup.splitlines() if line.strip()]
        remote = "".join(f"\n  {line}" for line in lines[-12:])
        return (
            f"sbatch: command not found on {self.cluster.profile.host or 'this machine'}, even in a login shell. "
            f"Add the command that loads Slurm, such as `module load slurm`, to `login_setup` in the profile.{remote}"
        )
