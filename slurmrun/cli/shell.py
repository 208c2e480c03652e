import signal
import sys

import click
import msgspec

from slurmrun.cli import options, output
from slurmrun.config.job import Job
from slurmrun.errors import InputError


@click.command(options_metavar="[RUN] [OPTIONS]")
@options.job
@click.option("--node", metavar="RANK|NAME", help="The node to enter. Default: rank 0.")
@click.option("--forward", metavar="[LOCAL:]PORT", multiple=True, help="Reach this port of the node. Repeatable.")
def shell(job: Job, cluster: str | None, node: str | None, forward: list[str]) -> None:
    """Open a terminal in a running job, or with --recipe in a fresh allocation.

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
                raise InputError(f"--{name} describes a fresh allocation, and needs --recipe{hint}")
        if not command:
            raise InputError("name a run, or give --recipe for a fresh allocation")
    target = job if job.recipe else command.pop(0)
    # So that the terminal's modes are put back, and a fresh allocation is released.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with output.connected(cluster) as client:
        try:
            status = client.shell(target, node=node, command=command, forward=forward)
        except KeyboardInterrupt:
            status = 130  # without the usual note that the job goes on: a fresh allocation does not
    sys.exit(status)
