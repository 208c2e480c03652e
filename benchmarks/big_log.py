"""What `logs --tail`, `metrics` and the dashboard move and hold, over SSH, for a run with a 5 GB log."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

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


def dashboard_refresh(profile: Path, run_id: str, env: dict[str, str]) -> float:
    """Ask for a run's curves and logs as its pages do, and return the server's peak memory in MB."""
    argv = [sys.executable, "-m", "slurmrun", "dashboard", "--no-browser", "--port=0", "--cluster", str(profile)]
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address, _, token = (server.stdout.readline() if server.stdout else "").strip().partition("?token=")
            for part in ("curves", "logs"):
                url = f"{address}api/{part}?cluster={profile.stem}&run={run_id}"
                with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"})) as answer:
                    if not json.load(answer)["data"]:
                        raise click.ClickException(f"the dashboard gave no {part}")
            return int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        finally:
            server.terminate()


@click.command(help=__doc__)
@click.option("--gigabytes", default=5.0, show_default=True)
def main(gigabytes: float) -> None:
    with sandbox(Settings()) as box, Client(box.profile) as client, relayed_profile(box) as (profile, relay):
        [run] = client.wait(client.launch(Job(argv=["true"], set=["code=!unset"]), check=False))
        log, steps = Path(run.dir, "logs/attempt-0/train.0.log"), int(gigabytes * 1e9 / len(NOISE))
        append(log, range(steps))
        print(f"a log of {log.stat().st_size / 1e9:.1f} GB, with {steps:,} steps of 20 metrics")

        env = os.environ | {"SLURMRUN_HOME": str(box.directory.parent / "home")}

        def measure(label: str, *arguments: str) -> None:
            began, moved = time.monotonic(), relay.bytes_down
            argv = [sys.executable, "-m", "slurmrun", *arguments, run.id, "--cluster", str(profile)]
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
        append(log, range(steps + 10, steps + 20))
        moved = relay.bytes_down
        memory = dashboard_refresh(profile, run.id, env)
        print(f"the dashboard, after 10 more: {(relay.bytes_down - moved) / 1e3:,.0f} kB, {memory:.0f} MB")


if __name__ == "__main__":
    main()
