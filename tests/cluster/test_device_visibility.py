"""What a job is told of its devices, and the vendors' set-up."""

import re
from pathlib import Path

import pytest
from support.lab import executable, until

SHOW = 'echo "ids=${ASCEND_RT_VISIBLE_DEVICES-unset}/${CUDA_VISIBLE_DEVICES-unset}/${ROCR_VISIBLE_DEVICES-unset}"'


def launch(lab, accelerator, resources, command=SHOW, **keys):
    return lab.launch(command, "--accelerator", accelerator, resources=resources, **keys)


def hold(lab, accelerator, resources):
    """A job that stays on the first node."""
    run = launch(lab, accelerator, resources, f"{SHOW}; sleep 300", sbatch={"nodelist": "n1"})
    lab.await_log(run, "ids=")
    return run


def ids(lab, run, node=0):
    return re.search(r"ids=(\S+)", lab.logs(run, "--node", node))[1]


def test_npu_ids_are_those_of_the_allocation_on_each_node(lab):
    first, second = hold(lab, "ascend", {"devices": 1}), hold(lab, "ascend", {"devices": 2})
    assert (ids(lab, first), ids(lab, second)) == ("0/unset/unset", "1,2/unset/unset")
    lab.cli("cancel", first["id"])
    until(lambda: lab.queue() == [second["job_id"]])
    run = lab.wait(launch(lab, "ascend", {"nodes": 2, "devices": 3}, sbatch={"nodelist": "n1,n2"}))
    assert (ids(lab, run, "n1"), ids(lab, run, "n2")) == ("0,3,4/unset/unset", "0,1,2/unset/unset")


def test_a_whole_node_shows_only_the_npus_asked_for(lab):
    run = lab.wait(launch(lab, "ascend", {"devices": 2, "exclusive": True}))
    assert ids(lab, run).startswith("0,1/")


def test_npu_ids_of_a_typed_gres(own_lab):
    with own_lab(nodes=("n1",)) as lab:
        for daemon in ("n1", "slurmctld"):
            lab.box.stop_daemon(daemon)
        folder = lab.box.directory / "daemons"
        slurm, gres = folder / "slurm.conf", folder / "gres.conf"
        slurm.write_text(slurm.read_text().replace("npu:8", "npu:910b:4,npu:a3:4"))
        typed = r"Name=npu Type=910b \1[0-3]\nName=npu Type=a3 \1[4-7]"
        gres.write_text(re.sub(r"Name=npu (.*)\[0-7\]", typed, gres.read_text()))
        for path in (folder / "state").glob("node_state*"):
            path.unlink()
        for daemon in ("slurmctld", "n1"):
            lab.box.start_daemon(daemon)
        assert ids(lab, lab.wait(launch(lab, "ascend", {"devices": 2, "device_type": "a3"}))).startswith("4,5/")
        assert ids(lab, lab.wait(launch(lab, "ascend", {"devices": 6}))).count(",") == 5


def test_cuda_visible_devices_arrives_without_amds_copy(lab):
    first, second = hold(lab, "nvidia", {"devices": 1}), hold(lab, "nvidia", {"devices": 2})
    assert (ids(lab, first), ids(lab, second)) == ("unset/0/unset", "unset/1,2/unset")


@pytest.mark.parametrize(
    ("accelerator", "warnings"),
    [("nvidia", ["has no nvidia-smi"]), ("ascend", ["has no npu-smi", "set_env.sh is not under"])],
)
def test_missing_vendor_software_is_only_a_warning(lab, accelerator, warnings):
    lab.on_login_node()
    tools = lab.shared / "tools"
    tools.mkdir()
    # Everything but the vendors' tools, which this machine may have.
    for folder in (lab.box.bin, *map(Path, ("/usr/bin", "/bin"))):
        for path in folder.iterdir():
            if not path.name.endswith("-smi") and not (tools / path.name).is_symlink():
                (tools / path.name).symlink_to(path)
    lab.configure(login_setup=[f"export PATH={tools} HOME={lab.shared}"])
    log = lab.logs(lab.wait(launch(lab, accelerator, {"devices": 1})))
    for warning in warnings:
        assert re.search(f"warning: .*{warning}", log)


def test_cann_under_the_home_directory_is_sourced_whatever_its_shell_options(lab):
    lab.configure(login_setup=[*lab.profile["login_setup"], f"export HOME={lab.shared}"], host_setup=["set -eu"])
    toolkit = 'export CMAKE_PREFIX_PATH=/cann:$CMAKE_PREFIX_PATH TOOLKIT="$# arguments"; false; set -eu'
    executable(lab.shared / "Ascend/ascend-toolkit/set_env.sh", toolkit)
    executable(lab.shared / "Ascend/nnal/atb/set_env.sh", 'export ATB="after $TOOLKIT$ZSH_VERSION"')
    command = 'false; echo "$ATB$NOT_SET, $CMAKE_PREFIX_PATH $HCCL_SOCKET_IFNAME $ASCEND_PROCESS_LOG_PATH"'
    run = lab.wait(launch(lab, "ascend", {"devices": 1}, command, setup=["set -u"]))
    log = lab.logs(run)
    assert f"after 0 arguments, /cann: =lo {run['dir']}/logs/attempt-0/ascend.0" in log
    assert "set_env.sh" not in log


def test_amd_gpus_are_selected_once_and_numbered_from_zero_for_hip(lab):
    first = hold(lab, "amd", {"devices": 1})
    command = f'{SHOW}; echo "hip=$HIP_VISIBLE_DEVICES/${{GPU_DEVICE_ORDINAL-unset}}"'
    second = lab.wait(launch(lab, "amd", {"devices": 2}, command, sbatch={"nodelist": "n1"}))
    assert (ids(lab, first), ids(lab, second)) == ("unset/unset/0", "unset/unset/1,2")
    assert "hip=0,1/unset" in lab.logs(second) and "has no amd-smi" in lab.logs(second)
