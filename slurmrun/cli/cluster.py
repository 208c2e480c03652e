from pathlib import Path

import click

import slurmrun
from slurmrun.cli import options, output


@click.group()
def cluster() -> None:
    """Add, list and show cluster profiles.

    \b
    slurmrun cluster add lab --host login1
    """


@cluster.command()
@click.argument("name")
@click.option(
    "--host", metavar="HOST", help="The login node, as you would give it to ssh. Omit it if you are on the login node."
)
@click.option("--ssh-config", type=click.Path(path_type=Path), help="Use this file instead of ~/.ssh/config.")
@click.option("--workdir", metavar="PATH", help="A folder that all nodes share. Default: ~/slurmrun.")
@click.option("--transport", metavar="KIND", help="The SSH client to use: auto, fabric or openssh.")
@click.option(
    "--login-setup",
    metavar="LINE",
    multiple=True,
    help="A shell command that puts Slurm on PATH, for example `module load slurm`. Repeatable.",
)
@click.option("--force", is_flag=True, help="Replace the profile if it exists.")
@options.as_json
def add(
    name: str,
    host: str | None,
    ssh_config: Path | None,
    workdir: str | None,
    transport: str | None,
    login_setup: list[str],
    force: bool,
    as_json: bool,
) -> None:
    """Inspect a cluster, write a profile for it, and print the profile's path.

    \b
    slurmrun cluster add lab --host me@login1 --workdir /shared/me/slurmrun
    """
    path = slurmrun.add_cluster(
        name,
        host=host,
        ssh_config=ssh_config,
        workdir=workdir,
        transport=transport,
        login_setup=login_setup,
        replace=force,
    )
    if as_json:
        output.print_json(slurmrun.show_cluster(name))
    else:
        click.echo(path)
    output.note(f"review the profile, then use it with --cluster {name} or export SLURMRUN_CLUSTER={name}")


@cluster.command("list")
@options.as_json
def list_profiles(as_json: bool) -> None:
    """List your cluster profiles.

    \b
    slurmrun cluster list
    """
    found = slurmrun.clusters()
    if as_json:
        output.print_json(found)
    elif found:
        keys = ("name", "host", "accelerator", "container", "workdir", "path")
        click.echo(output.table([key.upper() for key in keys], ([each.get(key) for key in keys] for each in found)))
    else:
        output.note("there are no profiles; create one with `slurmrun cluster add NAME --host HOST`")
    for each in found:
        if "error" in each:
            output.note(each["error"])


@cluster.command()
@click.argument("name", required=False, shell_complete=options.completing("clusters"))
@options.as_json
def show(name: str | None, as_json: bool) -> None:
    """Show a cluster profile, including default values.

    \b
    slurmrun cluster show lab
    """
    settings = slurmrun.show_cluster(name)
    if as_json:
        output.print_json(settings)
    else:
        click.echo(f"# {settings.pop('name')}: {settings.pop('path') or 'no profile; these are the defaults'}")
        output.print_yaml({key: value for key, value in settings.items() if value})
