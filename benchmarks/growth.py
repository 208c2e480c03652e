"""The rows that compare slurmrun on a large input with slurmrun on a small one. Both run on the login node."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cluster import Link
from benchmarks.command import Measurement
from benchmarks.speed import MANY, Setup
from benchmarks.table import FLOOR, OURS, Row, size, timed_row
from benchmarks.timing import Candidate, Timings, compare, expect
from benchmarks.tools import Floor, Slurmrun
from slurmrun.runs import layout

OLD_RUNS = 10_000
RECENT_RUNS, LISTED_RUNS = 100, 20
SHORT_QUEUE, LONG_QUEUE = 10_000, 100_000

# Slurm would take minutes to queue so many. This repeats the real squeue's output, with a new id on each line.
_REPEAT = """
{ sub(/^[0-9]+/, ""); rest[NR] = $0 }
END { for (job = 1; job <= jobs; job++) print job rest[job % NR + 1] }
"""


def old_runs(setup: Setup) -> Iterator[Row]:
    def candidate(count: int) -> Candidate:
        tool = Slurmrun(setup.cluster, Link.LOCAL, setup.project)
        with setup.cluster.free_nodes():
            launched = tool.command("launch", "--json", "--wait", "--recipe", tool.recipe, "--set=command=echo done")
            _repeat_run(Path(json.loads(launched.run().stdout)["dir"]), count)
        everything = json.loads(tool.command("status", "--all", "--json").run().stdout)
        expect(sum(run["state"] == "succeeded" for run in everything), count, "old runs")

        def run_once(_: Timings) -> Measurement:
            done = tool.status().run()
            expect(done.stdout.count("succeeded"), LISTED_RUNS, "runs were listed")
            return done

        return Candidate(run_once)

    results = compare({FLOOR: candidate(MANY), OURS: candidate(OLD_RUNS)}, setup.rounds)
    yield timed_row(f"`status` with {OLD_RUNS:,} old runs", f"with {MANY}", results, 1.5)


def _repeat_run(run: Path, count: int) -> None:
    """Copy a run, so that the workdir has `count` of them."""
    names = [f"{run.name}-{number}" for number in range(1, count)]
    for name in names:
        shutil.copytree(run, run.with_name(name), symlinks=True, copy_function=os.link)
    for name in names[1 - RECENT_RUNS :]:
        (run.parent.parent / layout.RECENT / name).touch()


def queue(setup: Setup) -> Iterator[Row]:
    def candidate(count: int) -> Candidate:
        tool = Slurmrun(setup.cluster, Link.LOCAL, setup.project)
        squeue, real = tool.folder / "squeue", shlex.quote(str(setup.cluster.box.bin / "squeue"))
        squeue.write_text(f'#!/bin/sh\n{real} "$@" | awk -v jobs={count} {shlex.quote(_REPEAT)}\n')
        squeue.chmod(0o755)
        tool.env["PATH"] = f"{tool.folder}:{tool.env['PATH']}"

        def run_once(timings: Timings) -> Measurement:
            done = tool.command("queue", "--json").run()
            expect(len({job["job_id"] for job in json.loads(done.stdout)}), count, "jobs were listed")
            peaks[count] = max(peaks.get(count, 0), done.peak_bytes)
            timings.note = size(peaks[count])
            return done

        return Candidate(run_once)

    peaks: dict[int, int] = {}
    Floor(setup.cluster, Link.LOCAL, setup.project).queue_jobs(MANY)
    results = compare({FLOOR: candidate(SHORT_QUEUE), OURS: candidate(LONG_QUEUE)}, setup.rounds)
    setup.cluster.cancel_jobs()
    row = timed_row(f"`queue --json` on {LONG_QUEUE:,} jobs' output", f"on {SHORT_QUEUE:,}", results, 12)
    row.require("under 400 MB", LONG_QUEUE in peaks and peaks[LONG_QUEUE] < 400e6)
    yield row
