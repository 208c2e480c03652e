"""`scripts/isolated python -m benchmarks.faults`: seeded runs under random faults, with their invariants checked."""

import logging
import os
import signal
import sys
import tempfile
from collections import Counter

import click

from benchmarks.helpers import support
from slurmrun.sandbox import packages


@click.command()
@click.option("--runs", default=150, show_default=True, type=click.IntRange(1))
@click.option("--first-seed", default=0, show_default=True, help="The seeds follow in order. Odd ones use two nodes.")
@click.option("--nfs", is_flag=True, help="Give each node a view of the workdir that caches as NFS does.")
@click.option("--lanes", default=4, show_default=True, type=click.IntRange(1), help="Runs at the same time.")
def main(runs: int, first_seed: int, nfs: bool, lanes: int) -> None:
    """Needs root and the extra `test`. A failure prints its seed and timeline, and makes the exit status 1."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sandbox is taken down
    logging.disable()
    states: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    broken = []
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(SLURMRUN_SANDBOX_PACKAGES=str(packages.directory()), SLURMRUN_HOME=home)
        seeds = range(first_seed, first_seed + runs)
        for result in support("faults.campaign").run(seeds, cached=nfs, lane_count=lanes):
            print(result.failure or f"seed {result.seed}: {result.state}", flush=True)
            states[result.state] += 1
            faults.update(kind for kind in result.faults if kind in support("faults.injection").KINDS)
            broken += [result.seed] if result.failure else []
    print(f"{runs} runs: {dict(states)}\nfaults: {dict(faults)}\nbroken invariants: {broken or 'none'}")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
