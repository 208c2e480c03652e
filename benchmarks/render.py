"""Time `slurmrun render` against importing the libraries that it cannot do without, and `check --offline`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

BASELINE = [sys.executable, "-c", "import click, jinja2"]


def milliseconds(argv: list[str], env: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(argv, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


@click.command(help=__doc__)
@click.option("--recipe", default="qwen3-8b", show_default=True)
@click.option("--rounds", default=31, show_default=True, type=click.IntRange(1))
def main(recipe: str, rounds: int) -> None:
    render = [str(Path(sys.executable).with_name("slurmrun")), "render", "--recipe", recipe]
    check = [render[0], "check", "--offline", *render[2:]]
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not name.startswith("SLURMRUN_")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        env["SLURMRUN_HOME"] = home
        # In turns, so that a change in load meets both. The first round fills the caches, and is dropped.
        times = [[milliseconds(argv, env) for argv in (BASELINE, render, check)] for _ in range(rounds + 1)][1:]
    baseline, rendering, checking = map(statistics.median, zip(*times, strict=True))
    print(f"{baseline:6.1f} ms  python -c 'import click, jinja2'")
    print(f"{rendering:6.1f} ms  slurmrun render --recipe {recipe}")
    print(f"{rendering / baseline:6.2f} x   the ratio of the medians of {rounds} rounds")
    print(f"{checking:6.1f} ms  slurmrun check --offline, {checking / rendering:.2f} x render")


if __name__ == "__main__":
    main()
