from typing import TYPE_CHECKING

import click

from slurmrun.cli import options, output
from slurmrun.cli.track import exit_unless_succeeded
from slurmrun.config.job import Job

if TYPE_CHECKING:
    from slurmrun import Client, Run

_wait = click.option("--wait", is_flag=True, help="Stay until the run ends; exit 1 unless it succeeds.")
_follow = click.option("--follow", "-f", is_flag=True, help="Like --wait, with the job's output on standard error.")


@click.command()
@options.job
@_wait
@_follow
@click.option("--id", "run_id", metavar="ID", help="The run's id. A second launch with it submits nothing.")
@click.option(
    "--after",
    metavar="RUN",
    shell_complete=options.completing("runs"),
    help="Start if that run succeeds; otherwise be cancelled.",
)
@click.option(
    "--sweep", metavar="KEY=A,B,C", multiple=True, help="A run for each value. Repeat it for all combinations."
)
@click.option("--no-check", is_flag=True, help="Launch without the preflight.")
@options.as_json
def launch(
    job: Job,
    cluster: str | None,
    wait: bool,
    follow: bool,
    run_id: str | None,
    after: str | None,
    sweep: list[str],
    no_check: bool,
    as_json: bool,
) -> None:
    """Submit a job, and print its run id.

    \b
    slurmrun launch --cluster lab --recipe qwen3-8b
    slurmrun launch --nodes 2 --devices 8 --framework torchrun -- train.py --epochs 3
    """
    if sweep and follow:
        raise click.UsageError("--follow shows one run; with --sweep, use --wait")
    with output.connected(cluster) as client:
        with output.progress_bar("sending code") as progress:
            runs = client.sweep(job, sweep, id=run_id, after=after, check=not no_check, progress=progress)
        _see_through(client, runs, wait, follow, as_json, as_list=bool(sweep))


@click.command()
@options.run
@options.cluster
@options.assignments
@options.time
@options.only
@options.skip
@_wait
@_follow
@options.as_json
def resume(
    run: str,
    cluster: str | None,
    set: list[str],
    time: str | None,
    only: list[str],
    skip: list[str],
    wait: bool,
    follow: bool,
    as_json: bool,
) -> None:
    """Let an ended run go on, with the same id, code and output.

    \b
    slurmrun resume last --time 2d --set args.train-iters=4000
    """
    with output.connected(cluster) as client:
        _see_through(client, [client.resume(run, set=set, time=time, only=only, skip=skip)], wait, follow, as_json)


def _see_through(
    client: "Client", runs: "list[Run]", wait: bool, follow: bool, as_json: bool, as_list: bool = False
) -> None:
    for run in runs:
        if run.job_id:
            output.note(f"run {run.id} is job {run.job_id} on {run.cluster}")
    if not as_json:
        click.echo("\n".join(run.id for run in runs))
    if follow:
        output.print_logs(client.logs(runs[0], follow=True), label_nodes=True, to_stderr=True)
    if wait or follow:
        runs = client.wait(*runs)
        for run in runs:
            output.note(f"{run.id}: {run.state}" + (f" ({run.reason})" if run.reason else ""))
    if as_json:
        output.print_json([run.to_dict() for run in runs] if as_list else runs[0].to_dict())
    if wait or follow:
        exit_unless_succeeded(client, runs)
