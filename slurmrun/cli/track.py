import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click
import msgspec

from slurmrun.cli import options, output
from slurmrun.errors import SlurmrunError

if TYPE_CHECKING:
    from slurmrun import Client, Run


def exit_unless_succeeded(client: "Client", runs: "Sequence[Run]") -> None:
    for run in runs:
        if run.state not in ("succeeded", "cancelled"):
            with suppress(SlurmrunError):  # The run's failure is the news, whatever else goes wrong.
                output.note(output.diagnosis_text(client.why(run)))
    if any(run.state != "succeeded" for run in runs):
        click.get_current_context().exit(1)


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--all", "every", is_flag=True, help="Every run, however old.")
@options.filters
@options.cluster
@options.as_json
def status(runs: list[str], every: bool, wanted: dict[str, Any], cluster: str | None, as_json: bool) -> None:
    """Show the active and recent runs, or those named.

    RUN is an id, its unique beginning, `last`, or a Slurm job id.

    \b
    slurmrun status last --json
    """
    with output.connected(cluster) as client:
        found = client.status(*runs, all=every, **wanted)
    output.print_runs(found, as_json)
    for run in found if runs and not as_json else ():
        if run.history:
            click.echo(f"\n{output.history_text(run)}")
        if run.scores:
            click.echo(f"\n{output.scores_text(run)}")


@click.command()
@click.argument("run")
@options.cluster
@options.as_json
def why(run: str, cluster: str | None, as_json: bool) -> None:
    """Say why a run failed, restarted or has not started, and what to do.

    \b
    slurmrun why last
    """
    with output.connected(cluster) as client:
        diagnosis = client.why(run)
    if as_json:
        output.print_json(diagnosis.to_dict())
    else:
        click.echo(output.diagnosis_text(diagnosis))


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--timeout", type=options.Seconds(), help="Give up after this long, with exit status 124.")
@options.cluster
@options.as_json
def wait(runs: list[str], timeout: int | None, cluster: str | None, as_json: bool) -> None:
    """Stay until runs have ended; exit 1 unless all succeeded.

    \b
    slurmrun wait last --timeout 2h
    """
    with output.connected(cluster) as client:
        ended = client.wait(*runs, timeout=timeout)
        output.print_runs(ended, as_json)
        exit_unless_succeeded(client, ended)


@click.command()
@click.argument("run")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
@click.option("--tail", "-n", type=click.IntRange(0), metavar="N", help="Only the last N lines of each node.")
@click.option("--node", metavar="RANK|NAME", help="Only this node.")
@click.option("--attempt", type=click.IntRange(0), metavar="N", help="This attempt, from 0. Default: the latest.")
@click.option("--stage", metavar="STAGE", help="Only this stage.")
@options.cluster
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each line.")
def logs(
    run: str,
    follow: bool,
    tail: int | None,
    node: str | None,
    attempt: int | None,
    stage: str | None,
    cluster: str | None,
    as_json: bool,
) -> None:
    """Print a run's output. What the batch script and Slurm say goes to standard error.

    \b
    slurmrun logs last --follow --tail 20
    """
    with output.connected(cluster) as client:
        lines = client.logs(run, follow=follow, tail=tail, node=node, attempt=attempt, stage=stage)
        if as_json:
            for line in lines:
                click.echo(json.dumps(msgspec.structs.asdict(line), ensure_ascii=False))
        else:
            output.print_logs(lines, label_nodes=node is None, flush=follow)
