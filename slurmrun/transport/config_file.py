"""Reads ssh_config where there is no `ssh -G` to do it."""

import glob
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping

from slurmrun.errors import InputError

Options = dict[str, list[str]]


def matches(name: str, patterns: Iterable[str]) -> bool:
    """ssh's pattern lists: `*` and `?` are the only wildcards, and one `!pattern` that fits vetoes the rest."""
    found = False
    for pattern in patterns:
        regex = re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", ".")
        if re.fullmatch(regex, name):
            if pattern.startswith("!"):
                return False
            found = True
    return found


def read(file: str | None, options: Options, tokens: Callable[[], Mapping[str, str]], env: Mapping[str, str]) -> None:
    """Add what applies to `options`, where the first value wins. `tokens` gives %h and the rest as they stand."""
    final = wants_final = False

    def holds(words: list[str]) -> bool:
        nonlocal wants_final
        while words:
            word = words.pop(0).lower()
            criterion = word.removeprefix("!")
            token = {"host": "h", "originalhost": "n", "user": "r", "localuser": "u"}.get(criterion)
            if criterion in ("all", "final", "canonical"):
                wants_final |= criterion == "final"
                result = criterion == "all" or final
            elif token and words:
                result = matches(tokens()[token], words.pop(0).split(","))
            elif criterion == "exec" and words:
                null, command = subprocess.DEVNULL, expand(words.pop(0), tokens())
                result = subprocess.call(command, shell=True, stdin=null, stdout=null, stderr=null, env=env) == 0
            else:
                raise ValueError(f"cannot read `Match {word}` without ssh")
            if result == word.startswith("!"):
                return False
        return True

    def walk(path: str, base: str, depth: int) -> None:
        active = True
        with open(path, errors="surrogateescape") as lines:
            for number, line in enumerate(lines, 1):
                if not (parts := re.fullmatch(r"(\w+)[\s=]+(.+)", line.strip())):
                    continue
                key, rest = parts[1].lower(), parts[2]
                try:
                    words = [rest] if key.endswith("command") else shlex.split(re.sub(r"\s#[^\"']*$", "", rest))
                    if key == "host":
                        active = matches(tokens()["h" if final else "n"], words)
                    elif key == "match":
                        active = holds(words)
                    elif active and key == "include":
                        if depth > 16:
                            raise ValueError("Include is nested too deep")
                        for word in words:
                            for included in sorted(glob.glob(os.path.join(base, os.path.expanduser(word)))):
                                walk(included, base, depth + 1)
                    elif active and key in ("identityfile", "certificatefile"):
                        options.setdefault(key, []).extend(words)
                    elif active and not (key.startswith("proxy") and options.keys() & {"proxyjump", "proxycommand"}):
                        options.setdefault(key, words)
                except (ValueError, OSError) as error:
                    raise InputError(f"{path}:{number}: {error}") from None

    own = os.path.expanduser("~/.ssh")
    files = [(file, own)] if file else [(f"{own}/config", own), ("/etc/ssh/ssh_config", "/etc/ssh")]
    for final in (False, True):
        for path, base in files:
            if os.access(path, os.R_OK) and (wants_final or not final):
                walk(path, base, 0)


def expand(text: str, tokens: Mapping[str, str]) -> str:
    return re.sub(r"%(.)", lambda found: tokens.get(found[1], found[0]), text)
