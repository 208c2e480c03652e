import click
import msgspec

import slurmrun
from slurmrun.cli import options, output
from slurmrun.config.job import Job


@click.command()
@options.job
@click.option("--offline", is_flag=True, help="Skip the checks that need the cluster.")
@options.as_json
def check(job: Job, cluster: str | None, offline: bool, as_json: bool) -> None:
    """Check a job for problems before you submit it.

    The checks find settings that would make the job fail or never start. The exit status is 2 if they find an error.
    `launch` runs the same checks.

    \b
    slurmrun check --recipe qwen3-30b-a3b --nodes 4 --offline
    """
    if offline:
        findings = slurmrun.check(job, cluster)
    else:
        with output.connected(cluster) as client:
            findings = client.check(job)
    errors, warnings = ([each.level for each in findings].count(level) for level in ("error", "warning"))
    if as_json:
        output.print_json(msgspec.to_builtins(findings))
    else:
        for finding in findings:
            click.echo(finding)
    output.note(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    if errors:
        click.get_current_context().exit(2)
