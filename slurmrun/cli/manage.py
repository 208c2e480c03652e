import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slurmrun.cli import options, output

if TYPE_CHECKING:
    from slurmrun import Run


@click.command()
@options.any_runs
@options.filters
@options.cluster
@options.as_json
def cancel(runs: list[str], filters: dict[str, Any], cluster: str | None, as_json: bool) -> None:
    """Cancel runs.

    Their logs and checkpoints are kept, so you can continue them with `resume`.

    \b
    slurmrun cancel last
    slurmrun cancel --tag sweep=lr-1225-k3f9 --state pending
    """
    with output.connected(cluster) as client:
        if filters:
            runs = [run.id for run in client.status(*runs, **{"states": ["pending", "running"], **filters})]
        output.print_runs(client.cancel(*runs) if runs or not filters else [], as_json)


@click.command()
@options.run
@click.argument("dest", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--checkpoints", is_flag=True, help="Download the checkpoints too.")
@options.cluster
@options.as_json
def fetch(run: str, dest: Path | None, checkpoints: bool, cluster: str | None, as_json: bool) -> None:
    """Download a run's logs and trained model.

    The files are saved in the folder DEST, whose path is printed. By default, it is named after the run's id.

    \b
    slurmrun fetch last results
    """
    with output.connected(cluster) as client, output.progress_bar("fetching") as progress:
        folder = client.fetch(run, dest, checkpoints=checkpoints, progress=progress)
    if as_json:
        output.print_json({"dir": str(folder.absolute())})
    else:
        click.echo(folder)


@click.command()
@options.runs
@click.option("--yes", "-y", is_flag=True, help="Delete the runs' output without asking for confirmation.")
@options.cluster
@options.as_json
def rm(runs: list[str], yes: bool, cluster: str | None, as_json: bool) -> None:
    """Delete runs that have ended from the cluster.

    \b
    slurmrun rm qwen3-8b-1225-k3f9
    """
    with output.connected(cluster) as client:
        removed = client.remove(*runs, delete_output=yes or _confirm)
    if as_json:
        output.print_json([run.to_dict() for run in removed])
    else:
        output.note(f"removed {', '.join(run.id for run in removed)}")


def _confirm(run: "Run") -> bool:
    click.echo(f"Delete {run.dir}, with its output, checkpoints and model? [y/N] ", err=True, nl=False)
    answer = sys.stdin.readline()
    if not answer.endswith("\n"):
        output.note("")
    return answer.strip().lower() in ("y", "yes")
