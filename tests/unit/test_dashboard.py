"""The dashboard's access control, form and chart data, without a browser or a cluster."""

import http.client
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest
from support import needs
from support.lab import command, slurmrun

from slurmrun import InputError, resolve_recipe
from slurmrun.dashboard import series
from slurmrun.dashboard.form import Form
from slurmrun.dashboard.polling import Polls
from slurmrun.metrics.model import Device, DeviceSample, Metrics


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    needs.modules("plotly", "starlette", "uvicorn")
    folder = tmp_path_factory.mktemp("dashboard")
    (folder / "mine.yaml").write_text("container: none")
    arguments = command("dashboard", "--no-browser", "--cluster", folder / "mine.yaml")
    with subprocess.Popen(["env", f"SLURMRUN_HOME={folder}", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().strip())
            yield Server(url.port, parse_qs(url.query)["token"][0], folder / "mine.yaml")
        finally:
            process.terminate()


class Server:
    def __init__(self, port, token, profile):
        self.port, self.token, self.profile = port, token, profile
        self.bearer = {"Authorization": f"Bearer {token}"}

    def ask(self, path, headers=None, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response


@pytest.mark.parametrize("path", ["/", "/?token=", "/?token=%C3%A9", "/app.js", "/plotly.min.js", "/api/clusters"])
def test_a_request_without_the_token_is_refused(server, path):
    assert server.ask(path).status == server.ask(path, {"Authorization": "Bearer wrong"}).status == 401
    assert server.ask(path, server.bearer).status == 200


def test_the_cookie_gives_access_to_static_files_but_not_to_data(server):
    first = server.ask(f"/?token={server.token}")
    cookie = {"Cookie": first.getheader("set-cookie").split(";")[0]}
    assert server.token not in cookie["Cookie"] and "script-src 'self';" in first.getheader("content-security-policy")
    assert server.ask("/app.js", cookie).status == 200
    assert server.ask("/api/clusters", cookie).status == server.ask("/api/launch", cookie, "{}").status == 401
    assert server.ask("/download/guess", cookie).status == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),  # as through ssh -L
        ({"Host": "localhost.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused(server, headers, status):
    assert server.ask("/api/clusters", server.bearer | headers).status == status


def test_a_request_can_name_only_profiles_and_built_in_recipes(server):
    assert json.loads(server.ask("/api/clusters", server.bearer).text) == ["mine"]
    assert "no cluster is named" in server.ask(f"/api/runs?cluster={server.profile}", server.bearer).text
    for body, message in [
        (json.dumps({"kind": str(server.profile)}), "neither a built-in"),
        ('{"kind": "shell", "recipe": "x"}', "unknown field"),
        ('{"kind": "shell"}', "needs a command"),
        ("{", "bad request"),
    ]:
        response = server.ask("/api/launch?cluster=mine", server.bearer, body)
        assert response.status == 400 and message in response.text
    assert server.ask("/api/cancel?cluster=mine&run=last", server.bearer).status in (404, 405)


def test_a_busy_port_and_a_missing_extra_are_explained():
    needs.modules("plotly", "starlette", "uvicorn")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in slurmrun("dashboard", "--port", taken.getsockname()[1], status=2).stderr
    program = "import sys; sys.modules['plotly'] = None; from slurmrun.cli import main; main(['dashboard'])"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2 and "`dashboard` extra" in done.stderr


def test_the_form_offers_launchers_as_job_types_but_not_trainers():
    assert Form("torchrun", command="train.py").job().framework == "torchrun"
    with pytest.raises(InputError, match="neither a built-in recipe nor a job type"):
        Form("verl", command="train.py").job()


def test_form_fields_are_not_parsed_as_yaml_and_no_code_is_uploaded_by_default():
    form = Form("shell", command="'a b' # 名\n'c'", env="A='x'\nB=[1]=2\nC=!unset", mounts="/a:/b:ro", nodes=" 3")
    recipe = resolve_recipe(form.job())
    assert (recipe["command"], recipe["mounts"], recipe["resources"]["nodes"]) == (form.command, ["/a:/b:ro"], 3)
    assert recipe["env"] == {"A": "'x'", "B": "[1]=2", "C": "!unset"} and "code" not in recipe
    with pytest.raises(InputError, match="NAME=VALUE"):
        Form("shell", command="true", env="A").job()


def test_concurrent_readers_share_one_query():
    polls, asked, answer = Polls(), [], threading.Event()

    def read(_=None):
        return polls.read("key", lambda: asked.append(1) or answer.wait(), 3600)

    with ThreadPoolExecutor(8) as pool:
        assert all(each.pending and each.data is None for each in pool.map(read, range(8)))
    answer.set()
    while (reading := read()).pending:
        pass
    assert (reading.data, reading.stale, asked) == (True, False, [1])


def test_downsampling_keeps_spikes_gaps_and_the_last_point():
    points = [(step, {777: 99.0, 50_001: None}.get(step, 1.0)) for step in range(100_000)]
    kept = series.downsample(points)
    assert len(kept) < 1600 and {(777, 99.0), (50_001, None), points[-1]} <= set(kept)


def test_a_nodes_line_is_the_mean_of_its_devices_and_keeps_gaps():
    devices = [
        Device("n1", index, [DeviceSample(5, 1), DeviceSample(10, busy), DeviceSample(20), DeviceSample(30, busy)])
        for index, busy in enumerate((100, 50))
    ]
    rest = {"steps": [], "total_steps": None, "time_left_s": None, "headline": {}, "hosts": [], "notes": []}
    panels = series.utilisation([Metrics(id="r", name="r", devices=devices, **rest)], since=10)["panels"]
    assert panels == {"Device utilisation (%)": {"n1": [(10, 75), (20, None), (30, 75)]}}
