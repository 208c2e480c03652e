"""Applies StrictHostKeyChecking to the key that a server shows to fabric.

`paramiko.HostKeys.load` fails on `@revoked` lines and ignores wildcards, and `ssh-keygen -F` may not be installed.
So the files are read line by line, and paramiko and fnmatch compare the names.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from slurmrun.transport.base import LoginRefusedError, NeedsOpenSSHError, has_terminal
from slurmrun.transport.target import Target

if TYPE_CHECKING:
    import paramiko


class Entry(NamedTuple):
    key_type: str
    key: str
    file: str
    line: int


class KnownHosts:
    """The entries of the known_hosts files for one host."""

    def __init__(self, target: Target) -> None:
        self._target, self._names = target, _names(target)
        self._exact = list(_find(target, self._names[:1]))
        self._trusted = self._exact or list(_find(target, self._names[1:]))

    def has_key_for(self, algorithm: str) -> bool:
        key_type = "ssh-rsa" if algorithm.startswith("rsa-sha2-") else algorithm
        return any(entry.key_type == key_type for entry in self._trusted)

    def check(self, key: "paramiko.PKey") -> None:
        """Raise an error unless the key is accepted. A new key that is accepted is also recorded."""
        target, encoded = self._target, key.get_base64()
        strict = target.get("stricthostkeychecking", "ask").lower()
        for entry in _find(target, self._names, "@revoked"):
            if entry.key == encoded:
                raise LoginRefusedError(
                    f"{target.name}: its host key is revoked ({entry.file}:{entry.line}).\n"
                    "Tell the cluster's administrators."
                )
        if any(entry.key == encoded for entry in self._trusted) or (self._exact and strict == "no"):
            return
        if self._exact:
            entry = self._exact[0]
            remove = shlex.join(["ssh-keygen", "-f", entry.file, "-R", self._names[0]])
            raise LoginRefusedError(
                f"{target.name}: its host key has changed, and is not the one at {entry.file}:{entry.line}.\n"
                f"If the administrators confirm the change, remove the old key with: {remove}"
            )
        if strict not in ("no", "accept-new"):
            error = NeedsOpenSSHError if strict == "ask" and has_terminal() else LoginRefusedError
            shown = f"{key.get_name()} {key.fingerprint}"
            raise error(f"{target.name}: its host key ({shown}) is not known.\n{target.how_to_trust()}")
        self._record(f"{key.get_name()} {encoded}")

    def _record(self, key: str) -> None:
        name = _hash(self._names[0]) if self._target.get("hashknownhosts") == "yes" else self._names[0]
        for path in self._target.paths("userknownhostsfile")[:1]:
            with contextlib.suppress(OSError):  # ssh also continues if it cannot write the file
                os.makedirs(os.path.dirname(path) or ".", 0o700, exist_ok=True)
                with open(path, "a+b") as file:
                    file.seek(max(file.tell() - 1, 0))
                    newline = "" if file.read(1) in (b"", b"\n") else "\n"
                    file.write(f"{newline}{name} {key}\n".encode())


def has_authority(target: Target) -> bool:
    return any(_find(target, _names(target), "@cert-authority"))


def _names(target: Target) -> list[str]:
    """The name that the host's key is recorded under, and then the name that ssh tries if that one has no key."""
    if alias := target.get("hostkeyalias").lower():
        return [alias]
    return [target.hostname] if target.port == 22 else [f"[{target.hostname}]:{target.port}", target.hostname]


def _find(target: Target, names: list[str], marker: str = "") -> Iterator[Entry]:
    for path in target.paths("userknownhostsfile") + target.paths("globalknownhostsfile"):
        with contextlib.suppress(OSError), open(path, errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                words = line.split()
                if (words.pop(0) if words and words[0].startswith("@") else "") != marker:
                    continue
                if len(words) >= 3 and not words[0].startswith("#") and any(_matches(name, words[0]) for name in names):
                    yield Entry(words[1], words[2], path, number)


def _matches(name: str, hosts: str) -> bool:
    if hosts.startswith("|1|"):
        with contextlib.suppress(ValueError, AssertionError):  # paramiko raises these for a damaged salt
            return hosts == _hash(name, hosts)
        return False
    # In `[host]:port`, the brackets are not a set of characters.
    found = [each for each in hosts.lower().replace("[", "[[]").split(",") if fnmatchcase(name, each.removeprefix("!"))]
    return bool(found) and not any(each.startswith("!") for each in found)


def _hash(name: str, salt: str | None = None) -> str:
    from paramiko import HostKeys  # slow to import, and has_authority() runs before a transport is chosen

    return HostKeys.hash_host(name, salt)
