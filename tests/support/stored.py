"""The stored runs of format 1, put back on a cluster."""

import os
import shutil

from support.paths import TESTS

FORMAT_1 = TESTS / "fixtures/format-1"
BY_HAND = "by-hand-1225-f317"
_SUBMITTED = {"restarted": 1798189685, BY_HAND: 1798189697}


def restore(lab):
    """Copy the runs, and add what git does not store: empty folders, and the times that decide which run is `last`."""
    workdir = shutil.copytree(FORMAT_1 / "workdir", lab.workdir, symlinks=True)
    for name in ("active", "incoming", f"runs/{BY_HAND}/state/samples"):
        (workdir / name).mkdir(exist_ok=True)
    for run, submitted in _SUBMITTED.items():
        folder = workdir / "runs" / run
        for path in (folder / "job.sbatch", folder / "state/events", *folder.glob("state/*/step")):
            path.write_bytes(path.read_bytes().replace(b"/shared/me/slurmrun", os.fsencode(workdir)))
        for path in (workdir / "recent" / run, folder / "run.json", folder):
            os.utime(path, (submitted, submitted))
