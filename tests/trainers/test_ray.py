"""`framework: ray`, with the real Ray."""

import contextlib
import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from support.lab import executable, until
from support.standins import need_ray

# Runs a task on every node, reports, and ends with the status that the test then writes to the file `end`.
DRIVER = """
import json, os, pathlib, sys, time, ray

ray.init()
nodes = [node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]]
ask = ray.remote(lambda: [os.environ["SLURMRUN_NODE_RANK"], os.environ["GREETING"]])
report = {
    "resources": ray.cluster_resources(),
    "workers": sorted(ray.get([ask.options(resources={f"node:{node}": 0.01}).remote() for node in nodes])),
    "env": {name: value for name, value in os.environ.items() if name.startswith("RAY_")},
}
desk = pathlib.Path(sys.argv[2])
(desk / "draft").write_text(json.dumps(report))
(desk / "draft").rename(desk / "report")
while not (desk / "end").exists() or not (desk / "end").read_text():
    time.sleep(0.1)
sys.exit(int((desk / "end").read_text()))
"""


@pytest.fixture(autouse=True)
def isolated():
    need_ray()


class Job:
    def __init__(self, lab, name, nodes=2, **keys):
        self.lab, self.desk = lab, lab.shared / name
        self.desk.mkdir()
        (self.desk / "driver.py").write_text(DRIVER)
        keys["resources"] = {"nodes": nodes, "cpus": 3} | keys.get("resources", {})
        keys["env"] = {"GREETING": name} | keys.get("env", {})
        command = f"python3 {self.desk}/driver.py"
        self.run = lab.launch(command, framework="ray", args={"desk": str(self.desk)}, **keys)

    def report(self):
        logs = Path(self.run["dir"], "logs/attempt-0/slurmrun.log")
        until(lambda: (self.desk / "report").exists() or (logs.exists() and " failed" in logs.read_text()), 300)
        assert (self.desk / "report").exists(), self.lab.all_logs(self.run)
        return json.loads((self.desk / "report").read_text())

    def end(self, status):
        (self.desk / "end").write_text(str(status))
        return self.lab.wait(self.run, "failed" if status else "succeeded")

    def folders(self):
        """Other sandboxes count their jobs from 1 too, so the port is part of the match."""
        survey = Path(self.run["dir"], "state/attempt-0/survey").read_text().splitlines()
        port = min(survey).split()[-1]
        return list(Path("/tmp").glob(f"ray-{port}-{self.run['job_id']}-*"))

    def assert_nothing_is_left(self):
        with contextlib.suppress(AssertionError):
            self.lab.assert_nothing_runs()
        assert command_lines(self.lab) == []
        assert self.folders() == []
        assert not list(Path(self.run["dir"], "state").glob("secrets*"))


def command_lines(lab):
    lines = []
    for pid in lab.box.job_processes():
        try:
            lines.append(Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace"))
        except OSError:
            continue
    return lines


def contents(folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        yield path.read_bytes()
        if path.name.endswith(".tar.gz"):
            with tarfile.open(path) as archive:
                yield from (archive.extractfile(member).read() for member in archive if member.isfile())


def wrap_ray(lab, text):
    """Settings that put a script ahead of `ray`. In it, $real is Ray's own."""
    real = shutil.which("ray", path=Path(sys.executable).parent)
    executable(lab.shared / "bin/ray", f'real={real}\n{text}\nexec "$real" "$@"')
    return {"setup": [f"export PATH={lab.shared}/bin:$PATH"]}


def test_a_cluster_forms_and_keeps_its_token_to_itself(lab):
    refuse_once = f"if ((SLURMRUN_NODE_RANK)) && mkdir {lab.shared}/refused; then exit 1; fi"
    long_tmp = lab.shared / ("t" * 100)
    long_tmp.mkdir()
    job = Job(lab, "a", env={"TMPDIR": str(long_tmp)}, **wrap_ray(lab, refuse_once))
    report = job.report()
    assert report["workers"] == [["0", "a"], ["1", "a"]]
    assert report["resources"]["CPU"] == 6
    assert not {"GPU", "NPU"} & report["resources"].keys()
    token = report["env"]["RAY_AUTH_TOKEN"]
    assert report["env"]["RAY_AUTH_MODE"] == "token" and len(token) == 64
    assert Path(job.run["dir"], "state/secrets.ray").stat().st_mode & 0o777 == 0o600
    lines = command_lines(lab)
    assert sum("gcs_server " in line for line in lines) == 1
    assert not [line for line in lines if token in line]
    assert [(len(str(folder)) <= 30, folder.stat().st_mode & 0o777) for folder in job.folders()] == [(True, 0o700)] * 2

    assert job.end(0)["exit_code"] == 0
    job.assert_nothing_is_left()
    assert not any(token.encode() in content for content in contents(lab.workdir))
    for rank in (0, 1):
        with tarfile.open(Path(job.run["dir"], f"logs/attempt-0/ray-logs.{rank}.tar.gz")) as archive:
            assert "logs/raylet.out" in archive.getnames()


def test_two_jobs_at_once_one_cancelled_and_one_failing(lab):
    first, second = Job(lab, "a"), Job(lab, "b")
    one, other = first.report(), second.report()
    assert (one["workers"], other["workers"]) == ([["0", "a"], ["1", "a"]], [["0", "b"], ["1", "b"]])
    assert one["env"]["RAY_AUTH_TOKEN"] != other["env"]["RAY_AUTH_TOKEN"]
    lab.cli("cancel", first.run["id"])
    lab.wait(first.run, "cancelled")
    until(lambda: sum("gcs_server " in line for line in command_lines(lab)) == 1)
    assert lab.status(second.run)["state"] == "running"
    assert second.end(42)["exit_code"] == 42
    assert Path(first.run["dir"], "logs/attempt-0/ray-logs.1.tar.gz").exists()
    first.assert_nothing_is_left()
    second.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ("if ((SLURMRUN_NODE_RANK)); then exec sleep 300; fi", "Ray did not get its 2 nodes"),
        ("if ((SLURMRUN_NODE_RANK)); then exit 1; fi", "Ray stopped on"),
    ],
)
def test_a_node_that_does_not_join_fails_the_run(lab, misdeed, complaint):
    job = Job(lab, "a", env={"SLURMRUN_RAY_TIMEOUT": 15 if "sleep" in misdeed else 300}, **wrap_ray(lab, misdeed))
    lab.wait(job.run, "failed")
    assert complaint in lab.logs(job.run)
    assert not (job.desk / "report").exists()
    job.assert_nothing_is_left()


def test_a_head_that_dies_after_opening_its_port_is_not_waited_for(lab):
    listen = "import os, socket; socket.create_server(('', int(os.environ['MASTER_PORT']) + 1)).accept()"
    job = Job(lab, "a", nodes=1, **wrap_ray(lab, f'python3 -c "{listen}"; sleep 1; exit 1'))
    lab.await_log(job.run, "Ray's head stopped before", 30)
    lab.wait(job.run, "failed")
    job.assert_nothing_is_left()


def test_a_head_that_cannot_start_shows_its_error_and_used_no_fixed_port(lab):
    (lab.shared / "grpc.py").touch()
    job = Job(lab, "a", nodes=1, env={"PYTHONPATH": str(lab.shared)}, **wrap_ray(lab, 'echo "refused: $*"; exit 1'))
    lab.wait(job.run, "failed")
    log = lab.logs(job.run)
    assert "Ray's head did not start" in log and "refused: start --head" in log
    for option in ("port", "ray-client-server-port", "dashboard-agent-listen-port", "min-worker-port"):
        assert f" --{option}=" in log
    job.assert_nothing_is_left()


SLOW_AGENTS = """
import pathlib, time

if b"dashboard/agent.py\\0" in pathlib.Path("/proc/self/cmdline").read_bytes().split(b"--")[0]:
    time.sleep(25)


def no_hook(parameters, is_head):
    pass
"""


@pytest.mark.parametrize("has_hook", [True, False])
def test_ray_starts_where_its_agents_import_slowly(lab, has_hook):
    (lab.shared / "sitecustomize.py").write_text(SLOW_AGENTS)
    env = {"PYTHONPATH": str(lab.shared)} | ({} if has_hook else {"RAY_START_HOOK": "sitecustomize.no_hook"})
    job = Job(lab, "a", nodes=1, env=env, restart={"when": []})
    if has_hook:
        assert job.report()["workers"] == [["0", "a"]]
        job.end(0)
    else:
        assert lab.wait(job.run, "failed")["cause"] == "ray-agent-timeout"
    job.assert_nothing_is_left()
