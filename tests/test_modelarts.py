"""Boot commands that were written for ModelArts."""

import json
import shlex
from pathlib import Path

import pytest
from support import images, needs
from support.lab import slurmrun

EXAMPLE = Path(__file__).parent.parent / "examples/modelarts/recipe.yaml"


def test_every_shell_job_has_the_platforms_variables(lab):
    (lab.folder / "my code").mkdir()
    (lab.folder / "my code/report.sh").write_text('env -0 >"$SLURMRUN_OUTPUT_DIR/env.$VC_TASK_INDEX"')
    command = 'bash "$MA_JOB_DIR/my code/report.sh"'
    run = lab.run(command, code="my code", resources={"nodes": 2, "devices": 2})
    for rank in range(2):
        seen = dict(item.split("=", 1) for item in Path(run["output"], f"env.{rank}").read_text().split("\0")[:-1])
        hosts = seen["VC_WORKER_HOSTS"].split(",")
        assert len(set(hosts)) == 2 and hosts[0] == seen["MASTER_ADDR"] and hosts[rank] == seen["MA_CURRENT_IP"]
        assert seen["MA_NUM_HOSTS"] == seen["VC_WORKER_NUM"] == seen["MA_NUM_GPUS"] == "2"
        assert seen["MA_TASK_NAME"] == "worker" and seen["MA_JOB_DIR"] == str(Path(seen["PWD"]).parent)


def test_a_boot_command_runs_unchanged_in_a_container(lab, tmp_path):
    folder = Path(needs.program("apptainer")).parent
    lab.configure(container="apptainer", host_setup=[f"export PATH=$PATH:{shlex.quote(str(folder))}"])
    where = "echo $PWD $MASTER_ADDR $VC_WORKER_HOSTS /home/ma-user/modelarts/user-job-dir/my-code/* >/output_dir/where"
    run = lab.run(
        extends=str(EXAMPLE),
        image=str(images.build("apptainer", tmp_path, "main")),
        resources={"devices": 2},
        stages={"where": {"command": where}},
    )
    directory, master, hosts, script = Path(run["output"], "where").read_text().split()
    assert directory == "/home/ma-user/work/my-code" and hosts == master and script.endswith("/boot.sh")
    for rank in range(2):
        options = f"--nnodes 2 --node_rank {rank} --nproc_per_node 2 --master_addr {master}\n"
        assert Path(run["output"], f"worker-{rank}.txt").read_text() == options


def test_code_in_a_bucket_is_named_by_its_last_part(tmp_path):
    profile = tmp_path / "cluster.yaml"
    profile.write_text(json.dumps({"storage": {"obs": {"endpoint": "https://obs.test"}}}))
    done = slurmrun("render", "--recipe", EXAMPLE, "--cluster", profile, "--set", "code=obs://verl/verl-a2/")
    assert "sr_code_name=verl-a2\n" in done.stdout


@pytest.mark.parametrize(
    ("container", "setting", "message"),
    [
        ("pyxis", "image=!unset", "set `image`"),
        ("none", "name=job", "`container: none`"),
        ("pyxis", "mounts=[/scratch:/output_dir/]", "is under `mounts` too"),
        ("pyxis", "code=a,b", "holds a comma"),
    ],
)
def test_paths_that_cannot_be_had_are_refused(tmp_path, container, setting, message):
    profile = tmp_path / "cluster.yaml"
    profile.write_text(json.dumps({"container": container}))
    done = slurmrun("render", "--recipe", EXAMPLE, "--cluster", profile, "--set", setting, status=2)
    assert message in done.stderr


@pytest.mark.parametrize("name", ["snapshot", "logs"])
def test_code_may_have_a_name_that_the_run_directory_uses(lab, name):
    (lab.folder / name).mkdir()
    lab.run(f'test "$MA_JOB_DIR/{name}" -ef "$SLURMRUN_RUN_DIR/code"', code=name)
