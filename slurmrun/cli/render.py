from pathlib import Path

import click

from slurmrun.cli import options
from slurmrun.config.job import Job
from slurmrun.files import write_whole


@click.command()
@options.job
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write the script to this file.")
def render(job: Job, cluster: str | None, output: Path | None) -> None:
    """Print a job's batch script, which sbatch can run as it is.

    \b
    slurmrun render --recipe qwen3-8b --accelerator ascend -o job.sbatch
    """
    from slurmrun import api

    script = api.render(job, cluster).encode(errors="surrogateescape")
    if output is None or str(output) == "-":
        click.echo(script, nl=False)
    else:
        write_whole(output, script)
