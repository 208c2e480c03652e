"""Describes the public interface with one fact per line, so that an addition never changes an existing line."""

import dataclasses
import importlib
import inspect
import re
import types
import typing

import click
import msgspec

import slurmrun
from slurmrun.config.schema import Profile, Recipe
from support.commands import commands
from support.paths import REPOSITORY

DOCS = REPOSITORY / "docs"
_MADE_BY_USERS = ("Job", "Settings")
# These can be reached from public classes, but they are not documented and may change.
_INTERNAL = ("Programs.", "Settings.account(")


def type_name(kind, found_classes):
    """A type's name, the same for any Python version or module. Our own classes are added to `found_classes`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, list):
        return f"[{', '.join(type_name(each, found_classes) for each in kind)}]"
    if origin is typing.Annotated:
        return type_name(arguments[0], found_classes)
    if origin is typing.Literal:
        return " | ".join(sorted(map(repr, arguments)))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(sorted(type_name(each, found_classes) for each in arguments))
    if origin:
        return origin.__name__ + type_name(list(arguments), found_classes)
    if isinstance(kind, type) and kind.__module__.startswith("slurmrun.") and kind not in found_classes:
        found_classes.append(kind)
    return {type(None): "None", ...: "...", typing.Any: "Any"}.get(kind) or getattr(kind, "__name__", str(kind))


def python():
    public = {f"slurmrun.{name}": getattr(slurmrun, name) for name in slurmrun.__all__}
    manual = "".join(page.read_text("utf-8") for page in sorted(DOCS.rglob("*.md")))
    for module, names in re.findall(r"(?m)^from (slurmrun\S*) import (.*)", manual):
        public |= {f"{module}.{name}": getattr(importlib.import_module(module), name) for name in names.split(", ")}
    found_classes = [value for value in public.values() if isinstance(value, type)]
    for name, value in public.items():
        yield f"import {name}"
        if not isinstance(value, type):
            yield from _signature(value.__name__, value, found_classes)
    for kind in found_classes:  # The list grows as the loop finds more classes in arguments and results.
        yield from (line for line in _class(kind, found_classes) if not line.startswith(_INTERNAL))


def _hints(value):
    return typing.get_type_hints(value, localns={name: getattr(slurmrun, name) for name in slurmrun.__all__})


def _signature(name, function, found_classes):
    hints, signature = _hints(function), inspect.signature(function)
    yield f"{name}() -> {type_name(hints['return'], found_classes)}"
    for place, each in enumerate(each for each in signature.parameters.values() if each.name != "self"):
        how = {each.KEYWORD_ONLY: "keyword", each.VAR_POSITIONAL: "any number"}.get(each.kind, f"position {place}")
        yield f"{name}({each.name}): {how}, {type_name(hints[each.name], found_classes)}{_default(each)}"


def _default(parameter):
    if (value := parameter.default) is parameter.empty:
        return ""
    return f" = {type(value).__name__}()" if dataclasses.is_dataclass(value) else f" = {value!r}"


def _class(kind, found_classes):
    name = kind.__name__
    if issubclass(kind, Exception):
        yield f"{name}({kind.__base__.__name__}): exit status {kind.exit_status}"
    elif issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        for place, each in enumerate(inspect.signature(kind).parameters.values()):
            line = f"{name}.{each.name}: {type_name(hints[each.name], found_classes)}"
            yield f"{line}{_default(each)}, position {place}" if name in _MADE_BY_USERS else line
    elif "__init__" in vars(kind):
        if kind.__name__ in slurmrun.__all__:  # Users never construct the other classes.
            yield from _signature(name, kind.__init__, found_classes)
        for attribute in re.findall(r"self\.([a-z]\w*)(?:: [^=]+)? = ", inspect.getsource(kind.__init__)):
            yield f"{name}.{attribute}: attribute"
    for member, value in vars(kind).items():
        if member in ("__enter__", "__iter__"):
            yield f"{name}.{member}"
        elif isinstance(value, property) and member[0] != "_":
            yield f"{name}.{member}: property, {type_name(_hints(value.fget)['return'], found_classes)}"
        elif inspect.isfunction(value) and member[0] != "_":
            yield from _signature(f"{name}.{member}", value, found_classes)


def command_line():
    for path, command in commands():
        name = " ".join(("slurmrun", *path))
        yield name
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for each in command.params:
            facts = ["flag" if getattr(each, "is_flag", False) else each.type.name]
            facts += ["required"] * each.required + ["repeats"] * (each.multiple or each.nargs < 0)
            facts += [f"default {each.default!r}"] * (type(each.default) in (str, int))
            for word in [f"ARGUMENT {arguments.index(each)}"] if each in arguments else each.opts:
                yield f"{name} {word}: {', '.join(facts)}"
                yield from (f"{name} {word}: takes {choice}" for choice in getattr(each.type, "choices", ()))


def keys(kind):
    """Yield each key's path and field. In a path, `*` stands for a name that the user chooses."""

    def under(section, path):
        for field in msgspec.structs.fields(section):
            yield (*path, field.name), field
            is_map = typing.get_origin(field.type) is dict
            inner = typing.get_args(field.type)[1] if is_map else field.type
            if not typing.get_origin(inner) and isinstance(inner, type) and issubclass(inner, msgspec.Struct):
                yield from under(inner, (*path, field.name, *["*"] * is_map))

    return under({"recipe": Recipe, "profile": Profile}[kind], ())


def files():
    for kind in ("recipe", "profile"):
        for path, field in keys(kind):
            sections = []
            name, shape = f"{kind} {'.'.join(path)}", type_name(field.type, sections)
            shape = shape.replace(sections[0].__name__, "section") if sections else shape
            default = f" = {field.default!r}" if type(field.default) in (str, int, bool) else ""
            yield f"{name}: " + re.sub(r"'[^']*'(?: \| '[^']*')*", "word", shape) + default
            yield from (f"{name}: takes {word}" for word in re.findall("'([^']*)'", shape))


def json_fields(name, value, data=()):
    """The paths to the fields of a reply. The fields in `data` hold user data, so their keys are skipped."""
    if isinstance(value, list):
        for each in value:
            yield from json_fields(f"{name}[]", each, data)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{name}.{key}"
            yield from json_fields(f"{name}.{key}", None if key in data else each, data)
