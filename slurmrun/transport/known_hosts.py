"""ssh's rules for host keys. paramiko's own reader knows neither wildcards nor markers."""

import base64
import contextlib
import hashlib
import hmac
import os
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from slurmrun.transport.base import LoginRefusedError, NeedsOpenSSHError, has_terminal
from slurmrun.transport.config_file import matches
from slurmrun.transport.target import Target


class Entry(NamedTuple):
    marker: str
    kind: str
    key: str
    file: str
    line: int


class KnownHosts:
    """What the known_hosts files hold for one host."""

    def __init__(self, target: Target) -> None:
        self._target = target
        alias = target.get("hostkeyalias").lower()
        self._name = alias or (target.hostname if target.port == 22 else f"[{target.hostname}]:{target.port}")
        self._own = list(self._find(self._name))
        # Where nothing is known for the port, ssh also accepts the key of the bare name.
        bare = [] if alias or target.port == 22 else list(self._find(target.hostname))
        self._plain = [entry for entry in self._own if not entry.marker]
        self._trusted = self._plain or [entry for entry in bare if not entry.marker]
        self._marked = [entry for entry in self._own + bare if entry.marker]

    @property
    def has_authority(self) -> bool:
        return any(entry.marker == "@cert-authority" for entry in self._marked)

    def knows(self, algorithm: str) -> bool:
        kind = "ssh-rsa" if algorithm.startswith("rsa-sha2-") else algorithm
        return any(entry.kind == kind for entry in self._trusted)

    def check(self, kind: str, blob: bytes) -> None:
        """Return if the key is accepted, having recorded it where it is new."""
        key, host = base64.b64encode(blob).decode(), self._target.name
        strict = self._target.get("stricthostkeychecking", "ask").lower()
        for entry in self._marked:
            if entry.marker == "@revoked" and entry.key == key:
                raise LoginRefusedError(
                    f"{host}: its host key is revoked ({entry.file}:{entry.line}).\nTell the cluster's administrators."
                )
        if any(entry.key == key for entry in self._trusted) or (self._plain and strict == "no"):
            return
        if self._plain:
            entry = self._plain[0]
            raise LoginRefusedError(
                f"{host}: its host key has changed, and is not the one at {entry.file}:{entry.line}.\n"
                f"If the administrators confirm it: {shlex.join(['ssh-keygen', '-f', entry.file, '-R', self._name])}"
            )
        if strict not in ("no", "accept-new"):
            digest = base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
            error = NeedsOpenSSHError if strict == "ask" and has_terminal() else LoginRefusedError
            raise error(f"{host}: its host key ({kind} SHA256:{digest}) is not known.\n{how_to_trust(self._target)}")
        self._record(f"{kind} {key}")

    def _record(self, key: str) -> None:
        name = _hashed(self._name, os.urandom(20)) if self._target.get("hashknownhosts") == "yes" else self._name
        for path in self._target.paths("userknownhostsfile")[:1]:
            with contextlib.suppress(OSError):  # ssh too goes on where it cannot write
                os.makedirs(os.path.dirname(path) or ".", 0o700, exist_ok=True)
                with open(path, "a+b") as file:
                    file.seek(max(file.tell() - 1, 0))
                    gap = "" if file.read(1) in (b"", b"\n") else "\n"
                    file.write(f"{gap}{name} {key}\n".encode())

    def _find(self, name: str) -> Iterator[Entry]:
        for path in self._target.paths("userknownhostsfile") + self._target.paths("globalknownhostsfile"):
            with contextlib.suppress(OSError), open(path, errors="replace") as lines:
                for number, line in enumerate(lines, 1):
                    words = line.split()
                    marker = words.pop(0) if words and words[0].startswith("@") else ""
                    if len(words) >= 3 and not words[0].startswith("#") and _names(words[0], name):
                        yield Entry(marker, words[1], words[2], path, number)


def how_to_trust(target: Target) -> str:
    ask = [] if target.get("stricthostkeychecking", "ask") == "ask" else ["-o", "StrictHostKeyChecking=ask"]
    return f"Check and accept it once with: {shlex.join([*target.ssh(), *ask, target.name])}"


def _names(field: str, name: str) -> bool:
    if not field.startswith("|1|"):
        return matches(name, field.lower().split(","))
    try:
        return field == _hashed(name, base64.b64decode(field.split("|")[2]))
    except ValueError:
        return False


def _hashed(name: str, salt: bytes) -> str:
    return "|1|" + "|".join(
        base64.b64encode(part).decode() for part in (salt, hmac.digest(salt, name.encode(), "sha1"))
    )
