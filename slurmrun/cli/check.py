import click
import msgspec

import slurmrun
from slurmrun.cli import options, output
from slurmrun.config.job import Job


@click.command()
@options.job
@click.option("--offline", is_flag=True, help="Leave out the checks that need the cluster.")
@options.as_json
def check(job: Job, cluster: str | None, offline: bool, as_json: bool) -> None:
    """Find what would make a job fail or wait for ever; exit 2 on an error. `launch` does this too.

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
