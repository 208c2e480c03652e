"""What the job tells its owner, through real curl and Slurm's own mail."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import needs
from support.lab import executable, until

NAME = 'a "b" <c> & 中文\n$(x)'


@pytest.fixture
def hook():
    needs.program("curl")
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            if "stall" in self.path:
                done.wait()
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        done.set()
        server.shutdown()


def test_a_secret_webhook_and_a_command_get_each_event(lab, hook):
    command = "echo up; case $SLURMRUN_ATTEMPT in 0) sleep 600;; *) python3 -c 'import nothing';; esac"
    notify = {"webhook": "$HOOK", "command": 'echo "$SLURMRUN_EVENT $SLURMRUN_CAUSE" >> "$SLURMRUN_RUN_DIR/paged"'}
    keys = {"name": NAME, "notify": notify, "restart": {"when": ["hang"], "hang_after": "3s"}}
    run = lab.run(command, environ={"HOOK": f"{hook.url}/t0ps3cret"}, state="failed", **keys)
    bodies = [body for _, body in hook.received]
    assert [body["event"] for body in bodies] == ["start", "hang", "restart", "failure"]
    expected = {"id": run["id"], "state": "failed", "cause": "missing-module", "name": NAME.replace("\n", " ")}
    assert expected.items() <= bodies[-1].items() and hook.received[0][0] == "/t0ps3cret"
    assert Path(run["dir"], "paged").read_text() == "start \nhang \nrestart hang\nfailure missing-module\n"
    assert not [path for path in lab.workdir.rglob("*") if path.is_file() and b"t0ps3cret" in path.read_bytes()]


@pytest.mark.parametrize(("path", "shape"), [("/open-apis/bot/v2/hook/x", None), ("/x", "slack")])
def test_slack_and_feishu_get_their_own_formats(lab, hook, path, shape):
    run = lab.run("true", name=NAME, notify={"webhook": hook.url + path, "format": shape, "on": ["end"]})
    [(_, body)] = hook.received
    if shape == "slack":
        assert body == {"text": f'{run["id"]} (a "b" &lt;c&gt; &amp; 中文 $(x)): succeeded'}
    else:
        assert body["msg_type"] == "text" and body["content"]["text"].endswith("succeeded")


def test_a_notification_that_stalls_or_fails_does_no_harm(lab, hook):
    run = lab.run("true", notify={"webhook": f"{hook.url}/stall", "command": "[ $SLURMRUN_EVENT = end ] && sleep 600"})
    assert len(hook.received) >= 2 and "notify.command failed" in lab.all_logs(run)
    lab.assert_nothing_runs()


def test_a_hang_is_reported_but_left_running_unless_restart_says_otherwise(lab, hook):
    command = "echo up; until [ -e stop ]; do sleep 0.2; done"
    run = lab.launch(command, restart={"hang_after": "2s"}, notify={"webhook": hook.url, "on": "hang"})
    until(lambda: hook.received)
    Path(run["output"], "stop").touch()
    assert lab.wait(run)["attempt"] == 0 and len(hook.received) == 1


def test_slurm_sends_the_mail(own_lab, tmp_path):
    mailer = executable(tmp_path / "mailer", f'echo "$@" >> {tmp_path}/mail')
    lab = own_lab(slurm_conf={"MailProg": str(mailer)})
    lab.run("false", notify={"mail": "me@example.org"}, state="failed")
    until(lambda: (tmp_path / "mail").exists() and "Failed" in (tmp_path / "mail").read_text())
    assert "Began" in (tmp_path / "mail").read_text() and "me@example.org" in (tmp_path / "mail").read_text()
