"""Characters that a word processor, a web page or a Chinese keyboard puts in place of ASCII ones.

Only text that is not ASCII needs this module, so it is imported only when such text is found.
"""

import re
import unicodedata

_SPACES = "\u00a0\u2000-\u200a\u202f\u205f"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
_QUOTES = "“”„‘’‚"
_FULL_WIDTH = "\uff01-\uff5e"
_PLAIN = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(map(ord, _DASHES), "-")
# The two joiners belong in emoji and in Persian, but not beside ASCII.
_HIDDEN = re.compile(
    f"[{_SPACES}\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    "|(?<![^\0-\x7f])[\u200c\u200d\u3000]|[\u200c\u200d\u3000](?![^\0-\x7f])"
)
_STRUCTURE = re.compile(rf"(?m)^[ {_SPACES}]*(?:-[ {_SPACES}]+)?(?:[\w.+~/-]+:[ {_SPACES}]+)?")
_QUOTED_IN_SHELL = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)#[^\n]*|<<.*""", re.S)


def with_plain_layout(text: str) -> str:
    """A web page keeps indentation with non-breaking spaces, which YAML would take for a part of the key."""
    return _STRUCTURE.sub(lambda match: re.sub(f"[{_SPACES}]", " ", match[0]), text)


def plain(text: str) -> str:
    """For a number, a duration or one of a few words, where a look-alike can mean only one thing."""
    return _HIDDEN.sub(lambda match: " " * match[0].isspace(), text).translate(_PLAIN).strip()


def hidden(text: str) -> str | None:
    if not (match := _HIDDEN.search(text)):
        return None
    if match[0].isspace():
        return f"there is a non-breaking or wide space here ({_named(match[0])}); retype it as a plain space"
    return f"there is an invisible character here ({_named(match[0])}); retype the line"


def in_value(text: str) -> str | None:
    """The problem with a key or a value that is not in quotes."""
    if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        return "this is in typographic quotes; use straight ones (around them too, if they are meant)"
    found = re.search(f"[{_FULL_WIDTH}]|^[{_DASHES}]", text)
    if found and text.translate(_PLAIN).isascii():
        meant = found[0].translate(_PLAIN)
        return f"{found[0]} ({_named(found[0])}) is not {meant}; retype it, or put the text in quotes if it is meant"
    return hidden(text)


def in_shell_code(text: str) -> str | None:
    code = _QUOTED_IN_SHELL.sub("''", text)
    if found := re.search(rf"(?<![^\s=])(?:[{_QUOTES}]|[{_DASHES}](?=-?[A-Za-z]))", code):
        meant = "dash" if found[0] in _DASHES else "quote"
        return f"to the shell, {found[0]} is not a {meant}; retype it, or put it in straight quotes if it is text"
    return hidden(code)


def in_broken_line(line: str) -> str | None:
    """The character that may have made YAML reject a line."""
    if "：" in line.partition(":")[0]:
        return "there is a full-width colon here; use ': '"
    key, _, value = line.strip().partition(": ")
    return hidden(line) or in_value(key) or in_value(value.strip())


def _named(character: str) -> str:
    return f"U+{ord(character):04X}, {unicodedata.name(character).lower()}"
