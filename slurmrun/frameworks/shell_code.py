"""Where the arguments go in a `command`, which is shell code and may have several commands."""

import re
from typing import NamedTuple

_HERE_DOCUMENT = re.compile(r"""(?ms)(?<!<)<<-?\s*['"\\]?(\w+)[^\n]*(\n.*?^\s*\1$)""")
_QUOTED = re.compile(r"""(?s)(?P<break>\\\n)|\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|(?<!\S)(?P<comment>#[^\n]*)""")
_NESTED = re.compile(r"[$<>=]\((?:[^()]|\([^()]*\))*\)|\$\{[^{}]*\}|[<>]&|&>")
_FUNCTION = re.compile(r"(?s)\(\)\s*\{.*?[;\n]\s*\}")
_COMMAND = re.compile(r"(\|&|[|&;\n\s]*)([^|&;\n]*[^|&;\s])")
_ALL_ARGUMENTS = re.compile(r"\$\{?[@*]")
_FILTERS = {"tee", "cat", "grep", "egrep", "sed", "awk", "head", "tail", "ts", "cut", "tr", "gzip"}
_UTILITIES = {
    *(":", ".", "[", "[[", "cd", "cp", "date", "echo", "exit", "export", "false", "ls", "mkdir", "module", "mv"),
    *("printf", "rm", "rsync", "set", "sleep", "source", "sync", "tar", "test", "touch", "true", "wait"),
}
_CLOSERS = {"fi", "done", "esac", "}"}
# The script always appends the arguments to the text. After this comment, that has no effect.
_PLACED = "\n# The arguments are in place above, and not here:"


class Command(NamedTuple):
    follows_pipe: bool
    program: str
    end: int
    ends_group: bool


def masked(code: str) -> str:
    """The code at the same length, with x for quoted and nested text, and spaces for comments and here-documents."""
    code = _HERE_DOCUMENT.sub(lambda found: found[0][: -len(found[2])].ljust(len(found[0])), code)
    code = _QUOTED.sub(lambda found: (" " if found.lastgroup else "x") * len(found[0]), code)
    return _NESTED.sub(lambda found: ("=" if found[0][0] == "=" else "x").ljust(len(found[0]), "x"), code)


def commands(code: str) -> list[Command]:
    found = []
    for match in _COMMAND.finditer(masked(code)):
        program = next((word for word in match[2].split() if not re.match(r"\w+\+?=", word)), ":")
        ends_group = program in _CLOSERS or ")" in match[2]
        found.append(Command(match[1].strip() in ("|", "|&"), program.rpartition("/")[2], match.end(), ends_group))
    return found


def without_filters(found: list[Command]) -> list[Command]:
    """Drops the last commands if they only read the program's output, as `| tee log` does."""
    count = len(found)
    while count > 1 and found[count - 1].follows_pipe and found[count - 1].program in _FILTERS:
        count -= 1
    return found[:count]


def with_place_for_arguments(code: str) -> str:
    """Raises ValueError, with the reason, if it is not clear which program the arguments are for."""
    expanded = _QUOTED.sub(lambda found: found[0] if found[0][0] == '"' else "", _HERE_DOCUMENT.sub("", code))
    if _ALL_ARGUMENTS.search(_FUNCTION.sub("", expanded)):
        return code + _PLACED
    *earlier, last = without_filters(commands(code)) or [Command(False, ":", 0, True)]
    if last.ends_group or masked(code).rstrip().endswith("&"):
        raise ValueError("it does not end with a program's line")
    if last.program in _UTILITIES and any(each.program not in _UTILITIES | _FILTERS for each in earlier):
        raise ValueError(f"they would go to `{last.program}`")
    return code if last.end == len(code) else f'{code[: last.end]} "$@"{code[last.end :]}{_PLACED}'
