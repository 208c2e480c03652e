"""What the script does on the cluster."""

import json
from pathlib import Path

from support.lab import until


def test_a_job_sees_its_variables_on_every_node(lab):
    (lab.workdir / "models/org/m").mkdir(parents=True)
    command = 'env -0 > "$SLURMRUN_OUTPUT_DIR/env.$SLURMRUN_NODE_RANK"'
    run = lab.run(command, "--nodes", 2, model="org/m", dataset=str(lab.shared))
    ports = set()
    for rank, node in enumerate(run["node_list"]):
        env = dict(item.split("=", 1) for item in Path(run["output"], f"env.{rank}").read_text().split("\0")[:-1])
        expected = {
            "SLURMRUN_RUN_DIR": run["dir"],
            "SLURMRUN_OUTPUT_DIR": f"{run['dir']}/output",
            "SLURMRUN_MODEL_DIR": f"{lab.workdir}/models/org/m",
            "SLURMRUN_DATASET_DIR": str(lab.shared),
            "SLURMRUN_ATTEMPT": "0",
            "SLURMRUN_NUM_NODES": "2",
            "SLURMD_NODENAME": node,
        }
        assert expected.items() <= env.items()
        assert f"NodeAddr={env['MASTER_ADDR']} " in lab.slurm("scontrol", "show", "node", run["node_list"][0])
        ports.add(env["MASTER_PORT"])
    assert len(ports) == 1 and len(run["node_list"]) == 2


def test_when_one_node_fails_the_others_stop_and_its_status_is_the_runs(lab):
    command = "setsid sleep 600 & trap '' TERM; if [ $SLURMRUN_NODE_RANK = 1 ]; then sleep 1; exit 7; fi; sleep 600"
    run = lab.run(command, "--nodes", 3, state="failed")
    assert run["exit_code"] == 7 and run["node_list"][1] in run["reason"]
    lab.assert_nothing_runs()


def test_host_setup_runs_before_env_and_setup_runs_after_it(lab):
    lab.configure(host_setup=["export FROM_HOST=$SLURMD_NODENAME"])
    setup = ['export SEEN="$FROM_HOST/$A"', 'greet() { echo "hello $SEEN"; }']
    run = lab.run("greet", "--nodes", 2, setup=setup, env={"A": "a"})
    assert lab.logs(run).splitlines() == [f"[{node}] hello {node}/a" for node in run["node_list"]]


def test_a_failing_setup_line_stops_the_job_and_is_named(lab):
    run = lab.run("echo trained", setup=["source no/such/activate"], state="failed")
    assert "source no/such/activate" in lab.logs(run) and "trained" not in lab.logs(run)


def test_stages_run_in_order_and_finished_ones_are_skipped_on_resume(lab):
    note = 'echo "$STEP $SLURMRUN_NODE_RANK" >> "$SLURMRUN_OUTPUT_DIR/order"'
    stages = {
        "prep": {"command": f"{note}; touch made", "creates": "made", "env": {"STEP": "prep"}},
        "extra": {"command": "exit 5", "optional": True},
        "report": {"command": note, "after": "train", "nodes": "all", "env": {"STEP": "report"}},
    }
    command = f'[ "$SLURMRUN_ATTEMPT" = 1 ] || exit 3; [ $SLURMRUN_NODE_RANK = 1 ] || {note}'
    run = lab.run(command, "--nodes", 2, stages=stages, env={"STEP": "train"}, state="failed")
    assert (run["stage"], run["exit_code"]) == ("train", 3)
    lab.cli("resume", run["id"], "--wait")
    order = Path(run["output"], "order").read_text().splitlines()
    assert order[:2] == ["prep 0", "train 0"] and sorted(order[2:]) == ["report 0", "report 1"]


def test_creates_is_trusted_only_when_no_stage_left_it_half_written(lab):
    product = lab.shared / "product"

    def run(command, state):
        stages = {"prep": {"command": f"echo making; {command}", "creates": str(product)}}
        return lab.run("true", stages=stages, state=state)

    assert "without creating" in run("true", "failed")["reason"]
    run(f"touch {product}; false", "failed")
    assert "making" in lab.logs(run("true", "succeeded"))
    assert "making" not in lab.logs(run("true", "succeeded"))


def test_keep_prunes_old_checkpoints_and_nothing_else(lab):
    command = (
        "mkdir checkpoints; cd checkpoints; mkdir step_{5,10,90,100,110} best_1; echo 100 > latest.txt; "
        "echo every $SLURMRUN_CHECKPOINT_EVERY"
    )
    run = lab.run(command, checkpoints={"every": 5, "keep": 2})
    left = {path.name for path in Path(run["output"], "checkpoints").iterdir()}
    assert left == {"step_90", "step_100", "step_110", "best_1", "latest.txt"}
    assert lab.logs(run) == "every 5\n"


def test_a_script_submitted_by_hand_is_a_run_like_any_other(lab):
    recipe = lab.recipe('echo "$PWD $TOKEN"; [ $SLURMRUN_ATTEMPT = 1 ]', code=".", secrets=["TOKEN"], tags={"a": "b"})
    lab.cli("render", "--recipe", recipe, "-o", "job.sbatch")
    job_id = lab.slurm("sbatch", "--parsable", "job.sbatch", cwd=lab.folder, env={"TOKEN": "t0k"}).strip()
    [run] = until(lambda: lab.json("status"))
    run = lab.wait(run, "failed")
    assert (run["job_id"], run["name"], run["tags"]) == (job_id, "job", {"a": "b"})
    assert lab.logs(run) == f"{lab.folder} t0k\n"
    assert Path(run["dir"], "job.sbatch").read_text() == (lab.folder / "job.sbatch").read_text()
    assert json.loads(Path(run["dir"], "run.json").read_text())["format"] == 1
    lab.cli("resume", job_id, "--wait", env={"TOKEN": "again"})
    assert lab.logs(run) == f"{lab.folder} again\n"


def test_a_split_script_runs_with_plain_sbatch_and_leaves_the_joined_one_in_the_run(lab):
    recipe = lab.recipe("echo rank $SLURMRUN_NODE_RANK", resources={"nodes": 2})
    lab.cli("render", "--recipe", recipe, "--split", "two parts")
    job_id = lab.slurm("sbatch", "--parsable", "two parts/job.sbatch", cwd=lab.folder).strip()
    until(lambda: job_id not in lab.queue())
    [run] = lab.json("status", job_id)
    assert run["state"] == "succeeded", lab.all_logs(run)
    assert Path(run["dir"], "job.sbatch").read_text() == lab.cli("render", "--recipe", recipe).stdout
    rows = [row.split() for row in Path(run["dir"], "state/attempt-0/node-table").read_text().splitlines()]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        (str(rank), name, "active")
        for rank, name in enumerate(Path(run["dir"], "logs/attempt-0/nodes").read_text().split())
    ]
    assert len(rows) == 2 and all(f"rank {rank}" in lab.all_logs(run) for rank in range(2))


def test_the_users_code_may_read_unset_variables_and_unset_those_of_slurm(lab):
    lab.configure(host_setup=["echo host $NOT_SET.", 'unset "${!SLURMD_@}" SLURM_JOB_NUM_NODES'])
    setup = ["echo setup $NOT_SET.", "trap 'echo trap $NOT_SET.' EXIT", 'unset "${!SLURM_@}"']
    run = lab.run("echo command $NOT_SET.", setup=setup)
    assert lab.logs(run).splitlines() == ["host .", "setup .", "command .", "trap ."]
