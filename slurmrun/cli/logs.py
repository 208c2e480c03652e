import json
import sys
from collections.abc import Iterable

import click
import msgspec

from slurmrun.cli import options, output
from slurmrun.errors import InputError


@click.command()
@options.run
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
@click.option("--tail", "-n", type=click.IntRange(0), metavar="N", help="Show only the last N lines per node.")
@click.option(
    "--grep", metavar="ERE", help="Show only lines that match, as in grep -E. The search runs on the cluster."
)
@click.option("--node", metavar="RANK|NAME", help="Show only this node.")
@click.option(
    "--attempt", type=click.IntRange(0), metavar="N", help="Show this attempt, counting from 0. Default: the latest."
)
@click.option("--stage", metavar="STAGE", help="Show only this stage.")
@click.option("--slurm", is_flag=True, help="Show what Slurm's daemons logged about the run's jobs.")
@options.cluster
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
def logs(
    run: str,
    follow: bool,
    tail: int | None,
    grep: str | None,
    node: str | None,
    attempt: int | None,
    stage: str | None,
    slurm: bool,
    cluster: str | None,
    as_json: bool,
) -> None:
    """Print a run's output.

    Messages from the batch script and from Slurm are printed to standard error.

    \b
    slurmrun logs last --follow --tail 20
    slurmrun logs last --grep 'loss=nan|Error'
    """
    if slurm and (follow or (node, attempt, stage) != (None, None, None)):
        raise InputError("--slurm cannot be combined with --follow, --node, --attempt or --stage")
    with output.connected(cluster) as client:
        if slurm:
            _print_slurm_logs(client.slurm_logs(run, grep=grep, tail=tail), as_json)
            return
        lines = client.logs(run, follow=follow, tail=tail, node=node, attempt=attempt, stage=stage, grep=grep)
        if as_json:
            for line in lines:
                sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
                if follow:
                    sys.stdout.flush()
            sys.stdout.flush()
        else:
            output.print_logs(lines, label_nodes=node is None, flush=follow)


def _print_slurm_logs(lines: Iterable[str], as_json: bool) -> None:
    from slurmrun.runs.logs.slurm_logs import NOTE

    for line in lines:
        if line.startswith(NOTE):
            output.note(line)
        elif as_json:
            source, _, text = line[1:].partition("] ")
            click.echo(json.dumps({"source": source, "text": text}, ensure_ascii=False))
        else:
            click.echo(output.printable(line))
