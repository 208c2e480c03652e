"""Looks up a host's SSH settings with paramiko, on a machine that has no `ssh -G`.

paramiko decides which blocks apply. It does not know `Include`, so the files are first joined into one text.
"""

import glob
import io
import os
import re
import shlex
import sys
from collections.abc import Iterator
from typing import ClassVar

import paramiko

from slurmrun.errors import InputError

_MAX_INCLUDE_DEPTH = 16
_EVERY_HOST = ["originalhost", "*"]


class _Config(paramiko.SSHConfig):
    # Target expands the % tokens in values, as it does for the output of `ssh -G`.
    TOKENS_BY_CONFIG_KEY: ClassVar = {"match-exec": paramiko.SSHConfig.TOKENS_BY_CONFIG_KEY["match-exec"]}  # type: ignore[misc]


def lookup(host: str, file: str | None, overrides: dict[str, str]) -> dict[str, list[str]]:
    """Return the words of each setting. `overrides` take priority over the files, like options of `ssh`."""
    own = os.path.expanduser("~/.ssh")
    files = [(file, own)] if file else [(f"{own}/config", own), ("/etc/ssh/ssh_config", "/etc/ssh")]
    lines = [f"{key} {shlex.quote(value)}" for key, value in overrides.items() if value]
    for path, include_dir in files:
        if os.access(path, os.R_OK):
            lines += _flatten(path, include_dir, host, _EVERY_HOST, 0)
    stdin, sys.stdin = sys.stdin, io.StringIO()  # paramiko would pass our input to the command of `Match exec`
    try:
        settings = _Config.from_text("\n".join(lines)).lookup(host)
    except (paramiko.SSHException, KeyError, ValueError) as error:
        raise InputError(f"{host}: cannot read the SSH configuration without ssh: {error}") from None
    finally:
        sys.stdin = stdin
    # Only the first of these two settings counts.
    for key in [key for key in settings if key in ("proxyjump", "proxycommand")][1:]:
        del settings[key]
    return {
        key: shlex.split(" ".join(value) if isinstance(value, list) else value or "none")
        for key, value in settings.items()
    }


def _flatten(path: str, include_dir: str, host: str, outer: list[str], depth: int) -> Iterator[str]:
    """Yield a file's lines, with included files in place. Each block also needs the `Match` criteria in `outer`."""
    criteria = outer
    yield shlex.join(["Match", *criteria])
    with open(path, errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if not (setting := paramiko.SSHConfig.SETTINGS_REGEX.match(line.strip())):
                continue
            key, value = setting[1].lower(), setting[2]
            try:
                words = [value] if key.endswith("command") else shlex.split(re.sub(r"\s#[^\"']*$", "", value))
                if key in ("host", "match"):
                    criteria = [*outer, *(["originalhost", ",".join(words)] if key == "host" else _criteria(words))]
                    yield shlex.join(["Match", *criteria])
                elif key == "include":
                    if depth > _MAX_INCLUDE_DEPTH:
                        raise ValueError("Include is nested too deeply")
                    for word in words:
                        for included in sorted(glob.glob(os.path.join(include_dir, os.path.expanduser(word)))):
                            yield from _flatten(included, include_dir, host, criteria, depth + 1)
                    yield shlex.join(["Match", *criteria])
                elif key == "hostname":  # paramiko would compare `Match host` with it before it expands %h
                    yield shlex.join([key, "%".join(part.replace("%h", host) for part in "".join(words).split("%%"))])
                else:
                    yield shlex.join([key, *words])
            except (ValueError, OSError) as error:
                raise InputError(f"{path}:{number}: {error}") from None


def _criteria(words: list[str]) -> Iterator[str]:
    """paramiko treats a criterion that it does not know as true, so such a criterion is refused here."""
    remaining = iter(words)
    for word in map(str.lower, remaining):
        name = word.removeprefix("!")
        if name == "all":
            yield from (word.replace("all", "originalhost"), "*")
        elif name in ("canonical", "final"):
            yield word
        elif name in ("host", "originalhost", "user", "localuser", "exec") and (argument := next(remaining, "")):
            yield from (word, argument)
        else:
            raise ValueError(f"cannot read `Match {word}` without ssh")
