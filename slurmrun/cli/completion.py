"""Tab completion. It reads only local files, so it never logs in or waits."""

import glob
import re
from collections.abc import Iterable
from contextlib import suppress

import click
from click.shell_completion import BashComplete, CompletionItem, ZshComplete, add_completion_class

from slurmrun.config import catalog
from slurmrun.config.cluster import load_cluster, profiles
from slurmrun.errors import SlurmrunError
from slurmrun.known_runs import KnownRuns


class _Bash(BashComplete):
    """Bash splits `--cluster=lab` and `12:00` into several words. Join them, or click treats them as arguments."""

    def get_completion_args(self) -> tuple[list[str], str]:
        words, text = super().get_completion_args()
        *words, text = re.sub("\0([=:])(?:\0|$)", r"\1", "\0".join([*words, text])).split("\0")
        return words, text


class _Zsh(ZshComplete):
    """Zsh replaces the whole of `--cluster=la`, so each suggestion must include the option."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        found = super().get_completions(args, incomplete)
        option = re.match(r"-[^=]*=", incomplete)
        return [CompletionItem(option[0] + each.value, each.type) for each in found] if option else found


def adapt_shells() -> None:
    add_completion_class(_Bash)
    add_completion_class(_Zsh)


def builtins(_: click.Context, text: str) -> list[CompletionItem]:
    return _matching([*catalog.ALIASES, *catalog.builtin_names()], text)


def recipes(context: click.Context, text: str) -> list[CompletionItem]:
    return _with_files(builtins(context, text), text)


def clusters(_: click.Context, text: str) -> list[CompletionItem]:
    return _with_files(_matching(profiles(), text), text)


def runs(context: click.Context, text: str) -> list[CompletionItem]:
    ids: list[str] = []
    with suppress(SlurmrunError, OSError):
        ids = KnownRuns(load_cluster(context.params.get("cluster"), needs_slurm=True).profile).ids()
    typed = context.params.get("runs") or ()
    return _matching((name for name in ("last", *reversed(ids)) if name not in typed), text)


def argv(context: click.Context, text: str) -> list[CompletionItem]:
    """Suggest files, except for the first argument of `shell`, which is a run."""
    if context.command.name == "shell" and not (context.params.get("recipe") or context.params.get("argv")):
        return runs(context, text)
    return _with_files([], text)


def _matching(names: Iterable[str], text: str) -> list[CompletionItem]:
    return [CompletionItem(name) for name in names if name.startswith(text)]


def _with_files(names: list[CompletionItem], text: str) -> list[CompletionItem]:
    """Bash uses either our suggestions or its own file completion. Only its own enters folders and quotes names."""
    if not names:
        return [CompletionItem(text, type="file")]
    paths = sorted(glob.glob(f"{glob.escape(text)}*"))
    return names + [CompletionItem(path) for path in paths if re.fullmatch(r"[\w./-]+\.(ya?ml|json)", path)]
