import importlib.util

import click

from slurmrun.cli import options
from slurmrun.errors import InputError


@click.command()
@options.cluster
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. Default: any free port.",
)
@click.option("--no-browser", is_flag=True, help="Print the address without opening a browser.")
def dashboard(cluster: str | None, port: int, no_browser: bool) -> None:
    """Watch and launch jobs in a browser.

    \b
    slurmrun dashboard --cluster lab --port 8765
    """
    if missing := [name for name in ("plotly", "starlette", "uvicorn") if importlib.util.find_spec(name) is None]:
        raise InputError(f"the dashboard needs {', '.join(missing)}: install slurmrun's `dashboard` extra")
    from slurmrun.dashboard.server import serve

    serve(cluster, port, announce=click.echo, open_browser=not no_browser)
