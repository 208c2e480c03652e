"""A launch submits once, sends the code and secrets, and leaves nothing behind when it fails."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest
from support.lab import until

SECRET = "hf_s3cr3t 'with' $(odd)\ntext"


def leftovers(lab):
    return list(lab.workdir.glob("*/*"))


def files_with(text, *folders):
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if path.stat().st_size and text.encode() in path.read_bytes()]


@pytest.mark.parametrize("way", ["fabric", "openssh", "login node"])
def test_launch_prints_the_id_alone_and_follows_on_standard_error(lab, way):
    lab.on_login_node() if way == "login node" else lab.configure(transport=way)
    done = lab.cli("launch", "--follow", "--name", "My Run", "--", "sh", "-c", "echo hello; ls")
    assert done.stdout.startswith("my-run-") and done.stdout.count("\n") == 1
    assert "hello\nlab.yaml\n" in done.stderr and "\x1b" not in done.stderr


def test_without_a_profile_the_slurm_on_path_is_used(lab):
    env = lab.box.env() | {"SLURMRUN_CLUSTER": "", "HOME": str(lab.shared)}
    run = lab.json("launch", "--wait", "--", "true", env=env)
    assert (run["cluster"], run["dir"]) == ("local", f"{lab.shared}/slurmrun/runs/{run['id']}")


def test_launch_and_status_are_one_remote_command_each(lab):
    counter = lab.shared / "commands"
    lab.configure(login_setup=[*lab.profile["login_setup"], f"echo >> {counter}"])
    lab.wrap("squeue", f'echo >> {lab.shared}/squeues; exec $real "$@"')
    first = lab.launch("true", sbatch={"hold": True}, code=".")
    assert (first["state"], first["slurm_state"], [first["job_id"]]) == ("pending", "PENDING", lab.queue())
    assert not (lab.shared / "squeues").exists()
    lab.launch("true", "--after", first["id"])
    assert counter.read_text() == "\n" * 2
    (lab.shared / "squeues").unlink()
    assert [run["state"] for run in lab.json("status")] == ["pending", "pending"]
    assert counter.read_text() == "\n" * 3 and (lab.shared / "squeues").read_text() == "\n"


def test_launches_with_one_id_submit_one_job(lab):
    recipe = lab.recipe("echo ran >> runs")
    lab.wrap("sbatch", f'echo >> {lab.shared}/calls; sleep 1; exec $real "$@"')
    racers = [lab.spawn("launch", "--recipe", recipe, "--id", "same", "--json") for _ in range(4)]
    runs = [json.loads(racer.communicate()[0]) for racer in racers]
    ended = lab.wait(runs[0])
    again = lab.launch("echo other", "--id", "same")
    assert {run["job_id"] for run in (*runs, again)} == {ended["job_id"]} and again["state"] == "succeeded"
    assert (lab.shared / "calls").read_text() == "\n" and Path(ended["output"], "runs").read_text() == "ran\n"


def test_a_duplicate_job_does_not_change_the_run(lab):
    lab.wrap("sbatch", '$real "$@" > /dev/null; exec $real "$@"')
    run = lab.launch("echo ran >> runs; sleep 2")
    until(lambda: not lab.queue())
    ended = lab.wait(run)
    assert Path(ended["output"], "runs").read_text() == "ran\n" and ended["attempt"] == 0


@pytest.mark.parametrize("moment", ["upload", "sbatch"])
def test_a_connection_lost_during_launch_still_gives_one_job(lab, moment):
    (lab.folder / "blob").write_bytes(os.urandom(2 << 20))
    lab.wrap("sbatch", f'echo >> {lab.shared}/calls; sleep 1; exec $real "$@"')
    with lab.relayed() as relay:
        if moment == "upload":
            relay.cut_after_up(1 << 20)
        launching = lab.spawn("launch", "--wait", "--", "test", "-s", "blob")
        if moment == "sbatch":
            until((lab.shared / "calls").exists)
            relay.cut()
        _, said = launching.communicate()
        assert launching.returncode == 0 and relay.connections == 2, said
    assert (lab.shared / "calls").read_text() == "\n"
    assert sorted(path.parent.name for path in leftovers(lab)) == ["recent", "runs", "snapshots"]


def test_a_refusal_by_slurm_is_status_4_and_leaves_nothing(lab):
    done = lab.cli("launch", "--no-check", "--set", "resources.partition=nope", "--", "true", status=4)
    assert "invalid partition" in done.stderr.lower() and not done.stdout and not leftovers(lab)


def test_an_unreachable_host_is_status_3(lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lab.configure(host=f"ssh://127.0.0.1:{closed.getsockname()[1]}")
        for arguments in (["launch", "--", "true"], ["status"], ["wait", "last"]):
            done = lab.cli(*arguments, status=3)
            assert "127.0.0.1" in done.stderr and done.stderr.count("\n") <= 2 and not done.stdout


def test_a_controller_that_is_down_is_status_3_and_leaves_nothing(own_lab):
    lab = own_lab(slurm_conf={"MessageTimeout": 2})
    lab.box.stop_daemon("slurmctld")
    assert "controller" in lab.cli("launch", "--id", "a", "--", "true", status=3).stderr and not leftovers(lab)
    lab.cli("status", status=3)
    lab.box.start_daemon("slurmctld")
    lab.cli("launch", "--id", "a", "--wait", "--", "true")


@pytest.mark.parametrize("ending", ["succeeded", "failed", "cancelled while running", "cancelled while pending"])
def test_a_secret_reaches_the_job_and_is_deleted_when_it_ends(lab, ending):
    lab.on_login_node()
    command = 'printf %s "$TOKEN" | sha256sum > sum; stat -c %a "$SLURMRUN_RUN_DIR"/state/secrets; echo up; '
    command += {"succeeded": "true", "failed": "false"}.get(ending, "sleep 600")
    run = lab.launch(command, secrets=["TOKEN"], sbatch={"hold": "pending" in ending}, environ={"TOKEN": SECRET})
    if "pending" not in ending:
        lab.await_log(run, "600\nup")
        assert Path(run["output"], "sum").read_text() == lab.slurm("sha256sum", input=SECRET)
    if "cancelled" in ending:
        assert files_with("hf_s3cr3t", lab.shared, lab.box.directory) == [Path(run["dir"], "state/secrets")]
        lab.slurm("scancel", run["job_id"])
    if "pending" not in ending:
        until(lambda: not lab.queue())
        assert not files_with("hf_s3cr3t", lab.shared)
    lab.wait(run, ending.split()[0])
    assert not files_with("hf_s3cr3t", lab.shared, lab.folder)


def test_a_secret_is_deleted_if_its_job_is_cancelled_right_after_submission(lab):
    run = lab.launch("true", secrets=["TOKEN"], sbatch={"hold": True}, environ={"TOKEN": SECRET})
    Path(run["dir"], "state/submission.0").write_text(json.dumps({"t": 2**33, "job": run["job_id"]}) + "\n")
    assert lab.json("cancel", run["id"])[0]["state"] == "cancelled" and not files_with("hf_s3cr3t", lab.shared)


def test_status_and_last_do_not_look_at_old_runs(lab):
    lab.cli(
        "launch",
        "--id",
        "s",
        "--recipe",
        lab.recipe("true", sbatch={"hold": True}),
        "--sweep",
        f"env.A={','.join('x' * 103)}",
    )
    newest = lab.launch("true", sbatch={"hold": True})
    assert len(list(lab.workdir.glob("recent/*"))) == 101
    lab.wrap("ls", f'echo "$*" >> {lab.shared}/listed; exec /bin/ls "$@"')
    assert lab.json("status", "last")[0]["id"] == newest["id"] and len(lab.json("status")) == 104
    assert lab.json("status", newest["job_id"])[0]["id"] == newest["id"]
    assert f"{lab.workdir}/runs" not in (lab.shared / "listed").read_text()
    shutil.rmtree(lab.workdir / "recent")
    assert lab.json("status", "last")[0]["id"] == newest["id"]


def test_a_secret_that_is_not_set_is_refused(lab):
    done = lab.cli("launch", "--set", "secrets=[NO_SUCH_TOKEN]", "--", "true", status=2)
    assert "NO_SUCH_TOKEN" in done.stderr and not leftovers(lab)


@pytest.mark.parametrize(("command", "state"), [("true", "succeeded"), ("false", "cancelled")])
def test_after_runs_only_if_the_other_run_succeeds(lab, command, state):
    first = lab.launch(f"until [ -e {lab.shared}/go ]; do sleep 0.1; done; {command}")
    second = lab.launch("true", "--after", first["job_id"])
    until(lambda: lab.status(second)["reason"] == "Dependency")
    (lab.shared / "go").touch()
    lab.wait(second, state)
    lab.run("true", "--after", first["id"], state=state)
    lab.cli("launch", "--after", "nothing", "--", "true", status=2)
    assert len(lab.json("status")) == 3


def test_a_terminal_shows_the_uploads_progress(lab):
    (lab.folder / "blob").write_bytes(os.urandom(1 << 20))
    assert "sending code" in lab.in_terminal("launch", "--", "true")


def test_cluster_add_writes_a_profile_that_works(lab):
    setup = [word for line in lab.profile["login_setup"] for word in ("--login-setup", line)]
    add = ["cluster", "add", "lab", "--host", "sandbox", "--ssh-config", lab.box.ssh_config, "--workdir", lab.workdir]
    text = Path(lab.cli(*add, *setup).stdout.strip()).read_text()
    assert "#   short: 4 nodes, time limit 10:00" in text
    shown = json.loads(lab.cli("cluster", "show", "lab", "--json").stdout)
    assert shown["node"] == {"devices": 8, "cpus": 64, "memory": "64000M"}
    assert (shown["accelerator"], shown["gres"], shown["resources"]) == ("nvidia", "gpu", {"partition": "main"})
    assert "lab" in lab.cli("cluster", "list").stdout
    run = lab.json("launch", "--cluster", "lab", "--devices", 2, "--wait", "--", "printenv", "CUDA_VISIBLE_DEVICES")
    assert run["cluster"] == "lab" and lab.logs(run).splitlines()[-1] == "0,1"
    assert "--force" in lab.cli(*add, status=2).stderr
