"""A machine without the ssh program gets the same settings from an SSH configuration as `ssh -G` gives."""

import os
import subprocess
import sys

import pytest
from support import needs

from slurmrun.errors import InputError
from slurmrun.transport.target import resolve

INCLUDED = "Port 2\nHost *\n StrictHostKeyChecking no\nHost other\n User included\n"
CONFIGS = {
    "a file included for another host": "Host other\n Include DIR/included\nHost *\n User me",
    "settings after an included file": "Host lab\n Include DIR/included\n User me",
    "capitals": "MATCH Host other\n Port 3\nMatch OriginalHost lab\n Port 4",
    "all": "Match !all\n Port 3\nMatch all\n Port 4",
    "several quoted paths": 'UserKnownHostsFile "/a b/one" "/c d/two"',
    "a command that starts and ends with a quote": 'ProxyCommand "my nc" ~x %% "%h"',
    "a command before a jump host": "ProxyCommand nc %h %p\nProxyJump gate",
    "a jump host before a command": "Host lab\n ProxyJump gate\n ProxyCommand nc %h %p",
    "no command": "Host lab\n ProxyCommand none\nHost *\n ProxyJump gate",
    "a percent sign in the host name": "HostName fe80::1%%lo",
    "CRLF": "Host lab\r\n Port 5\r\n",
}


@pytest.mark.parametrize("name", CONFIGS)
def test_the_settings_are_those_that_ssh_finds(tmp_path, monkeypatch, name):
    needs.program("ssh")
    (tmp_path / "included").write_text(INCLUDED)
    (tmp_path / "config").write_text(CONFIGS[name].replace("DIR", str(tmp_path)) + "\n")

    def settings():
        target = resolve("lab", str(tmp_path / "config"), dict(os.environ))
        proxy = target.expand(target.get("proxycommand")), target.get("proxyjump")
        host_keys = target.get("stricthostkeychecking", "ask"), target.paths("userknownhostsfile")
        return target.hostname, target.port, target.user, proxy, host_keys

    expected = settings()
    monkeypatch.setenv("PATH", "")
    assert settings() == expected


def test_a_file_that_includes_itself_is_refused(tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f"Port 2\nInclude {tmp_path}/config\n")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="config:2: Include is nested"):
        resolve("lab", str(tmp_path / "config"), dict(os.environ))


def test_match_exec_does_not_read_our_input(tmp_path):
    (tmp_path / "config").write_text('Match exec "read line; true"\n Port 7\n')
    code = "from slurmrun.transport.target import resolve; print(resolve('lab', 'config', {}).port, input())"
    env = {**os.environ, "PATH": ""}
    assert subprocess.check_output([sys.executable, "-c", code], input=b"kept\n", cwd=tmp_path, env=env) == b"7 kept\n"
