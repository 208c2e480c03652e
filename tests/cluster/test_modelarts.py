"""Boot commands that were written for ModelArts."""

import shlex
from pathlib import Path

import pytest
from support import images, needs
from support.paths import REPOSITORY

EXAMPLE = REPOSITORY / "examples/modelarts/recipe.yaml"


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


@pytest.mark.parametrize("name", ["snapshot", "logs"])
def test_code_may_have_a_name_that_the_run_directory_uses(lab, name):
    (lab.folder / name).mkdir()
    lab.run(f'test "$MA_JOB_DIR/{name}" -ef "$SLURMRUN_RUN_DIR/code"', code=name)
