import shlex

import click

import slurmrun
from slurmrun.cli import options, output


@click.group()
def sandbox() -> None:
    """Run a real four-node Slurm cluster on this machine.

    This does not need root.

    \b
    slurmrun sandbox up
    """


@sandbox.command()
@options.as_json
def up(as_json: bool) -> None:
    """Start the sandbox. You can then use it with `--cluster sandbox`.

    \b
    slurmrun sandbox up
    """
    slurmrun.Sandbox().up()
    _report(as_json)


@sandbox.command()
def down() -> None:
    """Stop the sandbox and its jobs. The runs' files are kept.

    \b
    slurmrun sandbox down
    """
    slurmrun.Sandbox().down()
    output.note("the sandbox is down")


@sandbox.command()
@options.as_json
def status(as_json: bool) -> None:
    """Show whether the sandbox is running.

    \b
    slurmrun sandbox status
    """
    _report(as_json)


@sandbox.command()
def env() -> None:
    """Print shell commands that put the sandbox's sbatch, squeue and other tools on PATH.

    \b
    eval "$(slurmrun sandbox env)"
    """
    box = slurmrun.Sandbox()
    if not box.is_up():
        raise slurmrun.InputError("the sandbox is down: run `slurmrun sandbox up`")
    click.echo(f'export PATH={shlex.quote(str(box.bin))}:"$PATH" SLURM_CONF={shlex.quote(box.env()["SLURM_CONF"])}')


def _report(as_json: bool) -> None:
    box = slurmrun.Sandbox()
    is_up = box.is_up()
    if as_json:
        details = {"nodes": list(box.nodes), "ssh_port": box.ssh_port, "profile": str(box.profile)} if is_up else {}
        output.print_json({"up": is_up, "dir": str(box.directory), **details})
    elif is_up:
        click.echo(f"the sandbox is up, with nodes {', '.join(box.nodes)}; use it with --cluster sandbox")
    else:
        click.echo("the sandbox is down")
