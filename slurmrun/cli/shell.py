import signal
import sys

import click
import msgspec

from slurmrun.cli import options, output
from slurmrun.config.job import Job
from slurmrun.errors import InputError


@click.command(options_metavar="[RUN] [OPTIONS]")
@options.job
@click.option("--node", metavar="RANK|NAME", help="The node to open the terminal on. Default: rank 0.")
@click.option(
    "--forward",
    metavar="[LOCAL:]PORT",
    multiple=True,
    help="Forward a local port to this port on the node. Repeatable.",
)
def shell(job: Job, cluster: str | None, node: str | None, forward: list[str]) -> None:
    """Open a terminal in a running job.

    With --recipe, the terminal opens in a new allocation instead.

    \b
    slurmrun shell last --node 1
    slurmrun shell last -- nvidia-smi
    slurmrun shell last --forward 6006
    slurmrun shell --recipe qwen3-8b --nodes 1 --time 1h
    """
    command, job = list(job.argv), msgspec.structs.replace(job, argv=())
    if not job.recipe:
        for name in Job.__struct_fields__:
            if getattr(job, name):
                hint = "; --node picks a node of a run" if name == "nodes" else ""
                raise InputError(f"--{name} applies to a new allocation, so it needs --recipe{hint}")
        if not command:
            raise InputError("name a run, or use --recipe for a new allocation")
    target = job if job.recipe else command.pop(0)
    # Exit through Python, so that the terminal's settings are restored and a new allocation is released.
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda number, _: sys.exit(128 + number))
    with output.connected(cluster) as client:
        try:
            status = client.shell(target, node=node, command=command, forward=forward)
        except KeyboardInterrupt:
            status = 130  # Skip the usual note that the job continues, because a new allocation does not.
    sys.exit(status)
