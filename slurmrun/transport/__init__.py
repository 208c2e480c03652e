"""Run bash on the cluster and stream bytes both ways: on this machine, through fabric, or through ssh."""

import os
from typing import Literal

from slurmrun.errors import InputError
from slurmrun.transport.base import LoginRefusedError, Result, Stream, Transport
from slurmrun.transport.local import Local

__all__ = ["LoginRefusedError", "Result", "Stream", "Transport", "connect"]


def connect(
    host: str | None,
    *,
    ssh_config: str | None = None,
    kind: Literal["auto", "fabric", "openssh"] = "auto",
) -> Transport:
    """Return a transport to `host`, or to this machine if `host` is None. It logs in at its first command."""
    if host is None:
        return Local()
    if not host or host.startswith("-") or not host.isprintable() or " " in host.rpartition("@")[2]:
        raise InputError(f"{host!r} is not a host: write an ssh alias, user@host or ssh://user@host:port")
    if ssh_config is not None:
        ssh_config = os.path.abspath(os.path.expanduser(ssh_config))
        if not os.path.exists(ssh_config) or os.path.isdir(ssh_config):
            raise InputError(f"ssh_config: there is no file {ssh_config}")
    if kind not in ("auto", "fabric", "openssh"):
        raise InputError(f"transport: {kind!r} is not one of auto, fabric, openssh")

    from slurmrun.transport.remote import Remote

    return Remote(host, ssh_config, kind)
