"""Lightning, Open MPI and TensorFlow, each for real on two nodes."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from support import images, needs
from support.lab import until
from support.paths import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
AWKWARD = 'it\'s "$(text)", {{ too }}\n中文'


@pytest.fixture
def site(lab):
    needs.isolated_network("because these frameworks listen on every address")
    return lab


@pytest.fixture
def mpi_path():
    """SLURMRUN_TEST_MPIRUN may name the mpirun of another Open MPI."""
    if other := os.environ.get("SLURMRUN_TEST_MPIRUN"):
        folder = Path(other).parent
        return f"{with_python(folder)} MPI4PY_LIBMPI={shlex.quote(str(folder.parent / 'lib/libmpi.so.40'))}"
    return with_python(Path(needs.program("mpirun")).parent)


def with_python(*folders):
    return f"export PATH={shlex.quote(':'.join(map(str, [Path(sys.executable).parent, *folders])))}:$PATH"


def example(lab, name, setup, **resources):
    return lab.run(
        extends=str(EXAMPLES / name / "recipe.yaml"), setup=[setup], resources=resources, restart={"when": []}
    )


def test_lightning_trains_in_torchruns_environment(site):
    needs.modules("lightning")
    run = example(site, "lightning", with_python())
    for rank in range(2):
        assert f"rank {rank} of 2 in TorchElasticEnvironment: slope 3.00" in site.logs(run, "--node", rank)
    assert "requeue" not in site.logs(run) and "srun" not in site.logs(run)
    assert Path(run["output"], "last.ckpt").exists()


def test_tensorflows_workers_average_their_gradients(site):
    needs.modules("tensorflow")
    run = example(site, "tensorflow", with_python())
    for rank in range(2):
        assert f"worker {rank}, 2 replicas: slope 1.50" in site.logs(run, "--node", rank)


def test_tf_config_gives_each_node_an_address_and_a_port_of_its_own(lab):
    command = 'echo "$TF_CONFIG" >config.$SLURMRUN_NODE_RANK'
    run = lab.run(command, framework="tensorflow", resources={"nodes": 2})
    first, second = (json.loads(Path(run["output"], f"config.{rank}").read_text()) for rank in range(2))
    assert first["cluster"] == second["cluster"]
    assert [first["task"], second["task"]] == [{"type": "worker", "index": rank} for rank in range(2)]
    addresses, ports = zip(*(worker.split(":") for worker in first["cluster"]["worker"]), strict=True)
    assert len(set(addresses)) == len(set(ports)) == 2


def test_mpi_reduces_over_one_rank_per_device(site, mpi_path):
    needs.modules("mpi4py")
    run = example(site, "mpi", mpi_path, devices=2)
    for rank in range(4):
        assert f"rank {rank} of 4 on node {rank // 2}: sum 10" in site.logs(run, "--node", rank // 2)
    assert not list(Path(run["dir"], "state").glob("secrets*"))
    site.assert_nothing_runs()


@pytest.mark.parametrize("contained", [False, True], ids=["host", "apptainer"])
def test_each_mpi_rank_has_its_nodes_environment_and_the_arguments(site, mpi_path, contained, tmp_path):
    keys = {}
    if contained:
        folder = Path(needs.program("apptainer")).parent
        site.configure(container="apptainer", host_setup=[f"export PATH=$PATH:{shlex.quote(str(folder))}"])
        mounts = [f"{path}:ro" for path in ("/usr", "/etc/alternatives", "/etc/openmpi") if Path(path).exists()]
        keys = {"image": str(images.build("apptainer", tmp_path, "main")), "mounts": mounts}
    seen = '"$SLURMRUN_NODE_RANK" "$FROM_SETUP" "$OMPI_COMM_WORLD_SIZE" "$IMAGE_NAME" "$GREETING" "$TOKEN"'
    run = site.run(
        f'printf ">%s" >seen.$OMPI_COMM_WORLD_RANK {seen}',
        framework="mpi",
        args={"mca": [":", AWKWARD]},
        env={"GREETING": AWKWARD},
        secrets=["TOKEN"],
        environ={"TOKEN": "hunter2"},
        setup=[mpi_path, "export FROM_SETUP=$SLURMD_NODENAME"],
        resources={"nodes": 2},
        **keys,
    )
    for rank, node in enumerate(run["node_list"]):
        expected = [str(rank), node, "2", "main" if contained else "", AWKWARD, "hunter2", "--mca", ":", AWKWARD]
        assert Path(run["output"], f"seen.{rank}").read_text().split(">")[1:] == expected


def test_the_first_mpi_rank_to_fail_gives_the_run_its_status(site, mpi_path):
    command = "if ((OMPI_COMM_WORLD_RANK == 3)); then exit 7; fi; sleep 600"
    resources = {"nodes": 2, "devices": 2}
    run = site.run(
        command, framework="mpi", setup=[mpi_path], resources=resources, restart={"when": []}, state="failed"
    )
    assert run["exit_code"] == 7 and run["node_list"][1] in run["reason"]
    site.assert_nothing_runs()


def test_a_cancelled_mpi_job_leaves_nothing(site, mpi_path):
    command = 'echo "$SLURMRUN_MPI_DIR" >draft.$$ && mv draft.$$ ready.$OMPI_COMM_WORLD_RANK; sleep 600'
    run = site.launch(command, framework="mpi", setup=[mpi_path], resources={"nodes": 2})
    until(lambda: len(list(Path(run["output"]).glob("ready.*"))) == 2 or not site.queue(), 120)
    site.cli("cancel", run["id"])
    site.wait(run, "cancelled")
    site.assert_nothing_runs()
    for rank in range(2):
        assert not Path(Path(run["output"], f"ready.{rank}").read_text().strip()).exists()


def test_a_missing_mpirun_is_named(lab):
    run = lab.run("true", framework="mpi", setup=["PATH=/nowhere"], state="failed")
    assert f"there is no mpirun on {run['node_list'][0]}" in lab.logs(run)
