#!/usr/bin/env python3
"""Write docs/commands.md from the commands' --help texts. With --print, print the page instead."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from slurmrun.cli import main


def sections(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=110, max_content_width=110)
    if parent:
        yield f"## {context.command_path.removeprefix('slurmrun ')}\n\n```\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child) or command, child, context)


page = "\n".join(
    ["# Commands\n\n`scripts/update_docs.py` writes this page from `--help`.\n", *sections(main, "slurmrun", None)]
)
if "--print" in sys.argv:
    print(page, end="")
else:
    (Path(__file__).parent.parent / "docs/commands.md").write_text(page, "utf-8")
