"""Lists every command and subcommand of the command line."""

import click

from slurmrun.cli import main


def commands(command=main, path=()):
    yield path, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*path, name))
