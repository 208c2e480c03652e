import click

import slurmrun
from slurmrun.cli import options, output


@click.command()
@click.argument("name", required=False)
@options.framework
@options.accelerator
@options.cluster
@options.assignments
@options.as_json
def recipes(
    name: str | None, framework: str | None, accelerator: str | None, cluster: str | None, set: list[str], as_json: bool
) -> None:
    """List the built-in recipes, or show any recipe with all its layers applied.

    \b
    slurmrun recipes qwen3-8b --accelerator ascend
    """
    if name:
        recipe = slurmrun.resolve_recipe(
            slurmrun.Job(name, framework=framework, accelerator=accelerator, set=set), cluster
        )
        (output.print_json if as_json else output.print_yaml)(recipe)
    elif as_json:
        output.print_json(slurmrun.recipes())
    else:
        rows = (
            (
                each["name"],
                each["alias"],
                f"{each['nodes']}x{each['devices_per_node']}",
                ", ".join(each["accelerators"]),
                each["description"],
            )
            for each in slurmrun.recipes()
        )
        click.echo(output.table(("RECIPE", "SHORT NAME", "SIZE", "ACCELERATORS", "DESCRIPTION"), rows))
