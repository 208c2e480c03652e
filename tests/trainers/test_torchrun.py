"""Jobs under the real torchrun."""

import sys

from support import needs


def test_a_torchrun_workers_own_status_is_the_runs(lab):
    needs.modules("torch")
    (lab.folder / "w.py").write_text(
        "import os, sys, time\nsys.exit(9) if os.environ['RANK'] == '3' else time.sleep(600)"
    )
    run = lab.run("w.py", "--nodes", 2, "--devices", 2, framework="torchrun", code=".", state="failed")
    assert run["exit_code"] == 9 and run["node_list"][1] in run["reason"]
    lab.assert_nothing_runs()


def test_the_demo_trains_checkpoints_and_exports_a_model(lab):
    needs.modules("torch", "transformers")
    followed = lab.cli("launch", "--recipe", "qwen3-tiny", "--set", "args.steps=60", "--follow")
    losses = [float(line.split("loss=")[1].split()[0]) for line in followed.stderr.splitlines() if "loss=" in line]
    assert len(losses) == 60 and losses[-1] < losses[0] / 4
    resumed = lab.cli("resume", followed.stdout.strip(), "--set", "args.steps=70", "--follow")
    assert "resumed from step 60" in resumed.stderr and "exported step 70" in resumed.stderr
    assert "step=60 " not in resumed.stderr
    lab.cli("fetch", "last", "got")
    load = "import transformers as t; print(t.AutoModel.from_pretrained('got/output/model').config.model_type)"
    assert lab.slurm(sys.executable, "-c", load, cwd=lab.folder) == "qwen3\n"
