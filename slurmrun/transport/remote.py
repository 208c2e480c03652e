"""The transport to another machine: chooses between fabric and the system's ssh."""

import os
import shutil
import threading
from contextlib import suppress
from typing import Protocol

from slurmrun.errors import InputError, SlurmrunError
from slurmrun.transport.base import Link, NeedsOpenSSHError, Transport
from slurmrun.transport.openssh import OpenSSH
from slurmrun.transport.target import Target, resolve


class Client(Protocol):
    def open(self) -> Link: ...

    def close(self) -> None: ...


class Remote(Transport):
    _uses_network = True

    def __init__(self, host: str, ssh_config: str | None, kind: str) -> None:
        super().__init__(host)
        self._file, self._kind = ssh_config, kind
        self._client: Client | None = None
        self._resolved: Target | None = None
        self._lock = threading.Lock()  # threads share one login
        self._open_early()

    def _open_early(self) -> None:
        """Start opening a channel of the user's control master. The caller can render during its two round trips.

        This never logs in. Errors are ignored here, because the first command gets the same error and reports it.
        """
        with suppress(SlurmrunError, OSError):
            if self._kind != "fabric" and shutil.which("ssh"):
                self._resolved = self._resolve()
                if self._resolved.get("controlpath"):
                    self._client = client = OpenSSH(self._resolved)
                    client.open_early()

    def _open(self) -> Link:
        with self._lock:
            self._client = self._client or self._choose()
            try:
                return self._client.open()
            except NeedsOpenSSHError:
                if self._kind != "auto" or not shutil.which("ssh"):
                    raise
            self._client.close()
            self._client = OpenSSH(self._resolve())
            return self._client.open()

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client.close()

    def _resolve(self) -> Target:
        return resolve(self._where, self._file, dict(os.environ))

    def _choose(self) -> Client:
        target, have_ssh = self._resolved or self._resolve(), shutil.which("ssh")
        if self._kind == "openssh":
            if not have_ssh:
                raise InputError("transport: openssh needs `ssh` on PATH; install it, or use transport: fabric")
            return OpenSSH(target)
        route = target.route()
        if self._kind == "auto" and have_ssh and any(map(needs_openssh, route)):
            return OpenSSH(target)

        from slurmrun.transport.fabric_client import Fabric

        return Fabric(route)


def needs_openssh(target: Target) -> bool:
    """Whether the configuration asks for something that fabric does not support."""
    from slurmrun.transport.known_hosts import has_authority

    values = ("controlpath", "certificatefile", "pkcs11provider", "revokedhostkeys", "knownhostscommand")
    switches = ("controlmaster", "verifyhostkeydns", "proxyusefdpass", "gssapidelegatecredentials")
    return (
        any(target.get(key) for key in (*values, "bindaddress", "bindinterface"))
        or any(target.get(key, "no") != "no" for key in switches)
        or not target.get("preferredauthentications", "publickey").startswith("publickey")
        or target.get("pubkeyauthentication") == "no"
        or any(map(_is_certificate_or_security_key, target.paths("identityfile")))
        or has_authority(target)
    )


def _is_certificate_or_security_key(path: str) -> bool:
    if os.path.exists(f"{path}-cert.pub") or (path.endswith(("_sk", "-cert.pub")) and os.path.exists(path)):
        return True
    try:
        with open(path.removesuffix(".pub") + ".pub", "rb") as public:
            return public.read(3) == b"sk-"
    except OSError:
        return False
