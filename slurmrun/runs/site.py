"""Calls bash functions on a cluster's login node. Each call is one remote command."""

import logging
import posixpath
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from slurmrun import quoting
from slurmrun.config.cluster import Cluster
from slurmrun.errors import InputError, RefusedError, SlurmrunError, UnreachableError
from slurmrun.runs import scripts
from slurmrun.slurm import squeue
from slurmrun.transport import Stream, Transport, connect

log = logging.getLogger("slurmrun")
SUBMIT_PATIENCE = 120  # seconds after which a submission that has no job is given up

Setting = str | int | bool | Sequence[str] | Mapping[str, int] | None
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
        common: dict[str, Setting] = {
            "workdir": posixpath.normpath(self.cluster.profile.workdir),
            "squeue_format": squeue.FORMAT,
            "final_states": " ".join(squeue.FINAL_STATES),
            "submit_patience": SUBMIT_PATIENCE,
            "pause": 0,
            "all": False,
        }
        lines = [_assignment(name, value) for name, value in (common | settings).items()]
        lines.append(scripts.source(function, extra_files))
        lines.append(" ".join([function, *map(quoting.bash, arguments)]))
        return self.transport.stream("\n".join(lines), stdin, prelude="\n".join(self.cluster.profile.login_setup))

    def finish(self, stream: Stream) -> None:
        """Raise what the ended command reported, or pass on its warnings."""
        said = stream.stderr.strip()
        if stream.status == _NO_SLURM:
            raise InputError(self._no_slurm(stream.startup.strip()))
        if stream.status == RefusedError.exit_status:
            raise RefusedError(f"Slurm refused: {said}")
        if stream.status:
            raise _ERRORS.get(stream.status, InputError)(said or f"a command on the cluster ended with {stream.status}")
        for line in said.splitlines():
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
            f"Put what makes Slurm available, such as `module load slurm`, under `login_setup` in the profile.{remote}"
        )


def _assignment(name: str, value: Setting) -> str:
    if value is None or isinstance(value, bool):
        return f"{name}={'yes' if value else ''}"
    if isinstance(value, str | int):
        return f"{name}={quoting.bash(str(value))}"
    if isinstance(value, Mapping):
        return f"declare -A {name}=({' '.join(f'[{quoting.bash(key)}]={item}' for key, item in value.items())})"
    return f"{name}=({' '.join(map(quoting.bash, value))})"
