from pathlib import Path

import click

from slurmrun.cli import options
from slurmrun.config.job import Job
from slurmrun.files import write_atomically


@click.command()
@options.job
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write the script to this file.")
@click.option(
    "--split",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the job to DIR/job.sbatch, and the runtime that it loads to DIR/runtime.sh.",
)
def render(job: Job, cluster: str | None, output: Path | None, split: Path | None) -> None:
    """Print a job's batch script, which sbatch can run as it is.

    \b
    slurmrun render --recipe qwen3-8b --accelerator ascend -o job.sbatch
    """
    from slurmrun import api
    from slurmrun.script import split_script

    if output and split:
        raise click.UsageError("give either --output or --split, not both")
    text = api.render(job, cluster)
    script = text.encode(errors="surrogateescape")
    if split:
        split.mkdir(parents=True, exist_ok=True)
        for name, part in split_script(text).items():
            write_atomically(split / name, part.encode(errors="surrogateescape"))
    elif output is None or str(output) == "-":
        click.echo(script, nl=False)
    else:
        write_atomically(output, script)
