"""Values reach a job unchanged."""

import json
import re
from pathlib import Path

from support.fuzzing import PIECES

import slurmrun

NASTY = "".join(PIECES)


def test_values_reach_a_job_unchanged(lab):
    values = [NASTY, *PIECES]
    show = "import json, os, sys; json.dump([sys.argv[1:], dict(os.environ)], open('../output/seen', 'w'))"
    job = slurmrun.Job(
        argv=["python3", "-c", show, *values],
        name=NASTY,
        set={"code": str(lab.wrappers), "env": {f"V{i}": value for i, value in enumerate(values)}, "args.text": NASTY},
    )
    with slurmrun.Client(lab.path) as client:
        [run] = client.wait(client.launch(job))
    assert (run.state, run.name) == ("succeeded", NASTY)
    argv, env = json.loads(Path(run.output, "seen").read_text())
    assert argv == [*values, "--text", NASTY]
    assert [env[f"V{i}"] for i in range(len(values))] == values
    slurms_name = lab.slurm("squeue", "-h", "-t", "all", "-j", run.job_id, "-o", "%j")
    assert slurms_name == re.sub(r"[\x00-\x1f\x7f]", " ", NASTY) + "\n"
