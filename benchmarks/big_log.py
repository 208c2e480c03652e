"""What `logs --tail` and `metrics` move and hold, over SSH, for a run with a 5 GB log."""

import os
import subprocess
import sys
import time
from pathlib import Path

import click
from rig import relayed_profile, sandbox

from slurmrun import Client, Job
from slurmrun.sandbox import Settings

NOISE = b"(WorkerDict pid=4127) INFO the engine has nothing to report, and says so at some length\n" * 3000


def append(log: Path, steps: range) -> None:
    with log.open("ab") as file:
        for step in steps:
            pairs = " - ".join(f"group/metric_{n}:{n / (step + 1):.6f}" for n in range(20))
            file.write(NOISE + f"step:{step} - {pairs}\n".encode())


@click.command(help=__doc__)
@click.option("--gigabytes", default=5.0, show_default=True)
def main(gigabytes: float) -> None:
    with sandbox(Settings()) as box, Client(box.profile) as client, relayed_profile(box) as (profile, relay):
        [run] = client.wait(client.launch(Job(argv=["true"], set=["code=!unset"])))
        log, steps = Path(run.dir, "logs/attempt-0/train.0.log"), int(gigabytes * 1e9 / len(NOISE))
        append(log, range(steps))
        print(f"a log of {log.stat().st_size / 1e9:.1f} GB, with {steps:,} steps of 20 metrics")

        def measure(label: str, *arguments: str) -> None:
            began, moved = time.monotonic(), relay.bytes_down
            argv = [sys.executable, "-m", "slurmrun", *arguments, run.id, "--cluster", str(profile)]
            env = os.environ | {"SLURMRUN_HOME": str(box.directory.parent / "home")}
            process = subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise click.ClickException(f"{label} failed")
            cost = f"{(relay.bytes_down - moved) / 1e3:8,.0f} kB moved, {usage.ru_maxrss / 1024:4.0f} MB of memory"
            print(f"{label:32}{time.monotonic() - began:6.1f} s, {cost}")

        measure("logs --tail 100", "logs", "--tail", "100")
        measure("metrics, the first time", "metrics")
        append(log, range(steps, steps + 10))
        measure("metrics, after 10 more steps", "metrics")


if __name__ == "__main__":
    main()
