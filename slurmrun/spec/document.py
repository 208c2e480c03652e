"""YAML text as a tree of nodes that know their line. Scalars stay text: the schema says what they mean."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from slurmrun.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Node(msgspec.Struct):
    value: "str | list[Node] | dict[str, Node]"
    where: str
    plain: bool = False
    unset: bool = False
    size: int = 1
    depth: int = 0


def read_file(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MiB")
    try:
        text = raw.decode("utf-16" if raw.startswith(_BYTE_ORDER_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
    if not text.strip():
        raise InputError(f"{path} is empty")
    if text.lstrip().startswith("{") and "\\ud" in text.lower():
        text = _join_surrogates(text)
    return parse(text, str(path))


def parse(text: str, source: str, *, numbered: bool = True) -> Node:
    try:
        return _Composer(yaml.parse(text, _LOADER), source, numbered).document()
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        raise InputError(_explain(text, source, marks or [0], error.problem or "not valid YAML")) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: a control character is not allowed here; is this a text file?") from None


def _join_surrogates(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML refuses."""
    import json
    import re

    pair = r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    return re.sub(pair, lambda match: match[0] if len(match[0]) == 2 else json.loads(f'"{match[0]}"'), text)


def _explain(text: str, source: str, marks: list[int], problem: str) -> str:
    lines = text.splitlines()
    for number in (*marks, marks[0] - 1):
        line = lines[number] if 0 <= number < len(lines) else ""
        if "\t" in line[: len(line) - len(line.lstrip())]:
            return f"{source}:{number + 1}: this line is indented with a tab; YAML takes spaces only"
        if line.startswith("```"):
            return f"{source}:{number + 1}: this line is a Markdown fence; remove it, and the closing one"
        if slip := _typing_slip(line, is_key=True):
            return f"{source}:{number + 1}: {slip}"
    hint = "; a value that holds ': ' must be in quotes" if "mapping values" in problem else ""
    return f"{source}:{marks[0] + 1}: {problem}{hint}"


def _typing_slip(text: str, *, is_key: bool = False) -> str | None:
    """What a word processor, a web page or a Chinese keyboard put in place of YAML's own characters."""
    if "\u00a0" in text or text.startswith("\u3000"):
        return "there is a non-breaking or wide space here; retype it as a plain space"
    if text.startswith(("“", "‘")) and text.endswith(("”", "’")):
        return f"{text} is in typographic quotes; use straight ones (around them too, if they are meant)"
    if is_key and "：" in text.partition(":")[0]:
        return "there is a full-width colon here; use ': '"
    return None


class _Composer:
    """PyYAML's own composer has no limits, and lets a duplicate key pass."""

    def __init__(self, events: Iterator[Any], source: str, numbered: bool) -> None:
        self.events, self.source, self.numbered = events, source, numbered
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = Node({}, self.source)
        started = False
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 0)
                if node.value == "" and node.plain:
                    continue
                if started:
                    raise InputError(f"{node.where}: a second YAML document starts here; a file holds one")
                root, started = node, True
        return root

    def node(self, event: Any, depth: int) -> Node:
        where = f"{self.source}:{event.start_mark.line + 1}" if self.numbered else self.source
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"{where}: *{event.anchor} names no earlier anchor; if it is text, put it in quotes")
            return msgspec.structs.replace(self.anchors[event.anchor])
        if event.tag not in (None, "!unset", "tag:yaml.org,2002:str"):
            raise InputError(f"{where}: unknown tag {event.tag}; only !unset is known, and text goes in quotes")
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, where, plain=not event.style and not event.tag, unset=event.tag == "!unset")
            if node.plain and self.numbered and (slip := _typing_slip(event.value)):
                raise InputError(f"{where}: {slip}")
        else:
            node = self.collection(event, where, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def collection(self, start: Any, where: str, depth: int) -> Node:
        node = Node([], where)
        items: list[Node] = []
        while depth + node.depth <= MAX_DEPTH:
            event = next(self.events)
            if isinstance(event, yaml.CollectionEndEvent):
                node.value = _mapping(items) if isinstance(start, yaml.MappingStartEvent) else items
                return node
            item = self.node(event, depth + 1)
            items.append(item)
            # Long text counts for more, or aliases of it could fill the memory.
            node.size += item.size + (len(item.value) // 64 if isinstance(item.value, str) else 0)
            node.depth = max(node.depth, item.depth + 1)
            if node.size > MAX_VALUES:
                raise InputError(f"{where}: more than the limit of {MAX_VALUES:,} values, with aliases expanded")
        raise InputError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels")


def _mapping(items: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key.value, str):
            raise InputError(f"{key.where}: a key must be text; put a value that starts with {{ or [ in quotes")
        if key.value == "<<" and key.plain:
            for base in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(base.value, dict):
                    raise InputError(f"{key.where}: << merges mappings only")
                merged = base.value | merged
        elif key.value in own:
            raise InputError(f"{key.where}: duplicate key {key.value!r}; it is already set at {own[key.value].where}")
        else:
            value.where = key.where
            own[key.value] = value
    return merged | own
