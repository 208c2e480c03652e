"""The settings of a sandbox."""

import os
import pwd
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from slurmrun.errors import InputError
from slurmrun.sandbox.programs import Programs

# Slurm puts a node's name twice in the path of a socket, which is limited to 107 bytes.
_NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,29}")
_RESERVED = {"munged", "slurmctld", "sshd", "sandbox-login", "all", "default"}


@dataclass(frozen=True)
class Settings:
    nodes: tuple[str, ...] = ("n1", "n2", "n3", "n4")
    slurm_conf: Mapping[str, str | int | None] = field(default_factory=dict)
    """Added to slurm.conf, replacing a setting of the same name. None removes one."""
    cred_expire: int = 5
    """Seconds that a launch credential lasts, which is also how long a requeued job waits."""
    sshd_conf: tuple[str, ...] = ()
    """Lines added to sshd_config."""
    submitter: str | None = None
    """The account that logs in and owns the jobs, when root runs the daemons."""
    programs: Programs | None = None
    """A build of Slurm and OpenSSH to use instead of this system's."""

    def __post_init__(self) -> None:
        if not self.nodes or len(set(self.nodes)) != len(self.nodes):
            raise InputError("a sandbox needs at least one node, and a different name for each")
        for name in self.nodes:
            if not _NODE_NAME.fullmatch(name):
                raise InputError(f"{name!r} is not a valid node name: use up to 30 letters, digits, '.', '_' and '-'")
            if name.lower() in _RESERVED:
                raise InputError(f"{name!r} is not a valid node name: the name is reserved")

    def account(self) -> pwd.struct_passwd:
        """The account that logs in and owns the jobs."""
        try:
            account = pwd.getpwnam(self.submitter) if self.submitter else pwd.getpwuid(os.geteuid())
        except KeyError:
            raise InputError(f"the sandbox needs an account, and {self.submitter or os.geteuid()} has none") from None
        if os.geteuid() not in (0, account.pw_uid):
            raise InputError(f"only root can start a sandbox for another account ({account.pw_name})")
        return account
