"""The local transport, the framing, and the SSH settings of a host."""

import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs
from support.lab import until

from slurmrun.errors import InputError
from slurmrun.transport import connect
from slurmrun.transport.framing import Frame, request, shell
from slurmrun.transport.remote import needs_openssh
from slurmrun.transport.target import resolve


@given(st.binary(), st.lists(st.sampled_from([b"\xff", b"\xfftok", b"a", b"\0", b"\n"])), st.integers(1, 12))
def test_output_is_extracted_however_it_is_split_into_chunks(noise, parts, size):
    body = b"".join(parts)
    data = noise.replace(b"tok", b"") + b"\xfftok<" + body + b"\xfftok>042" + noise
    frame = Frame("tok")
    assert b"".join(frame.feed(data[at : at + size]) for at in range(0, len(data), size)) == body
    assert frame.status == 42


def test_fabric_is_not_imported_before_the_first_command():
    code = "import sys, slurmrun.transport as t; t.connect('x'); print({'fabric', 'paramiko'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"


@pytest.mark.parametrize("host", ["-v", "", "a b", "a\nb"])
def test_an_invalid_host_is_refused(host):
    with pytest.raises(InputError, match="not a host"):
        connect(host)


def test_a_missing_ssh_config_is_reported(tmp_path):
    with pytest.raises(InputError, match="no file"):
        connect("lab", ssh_config=str(tmp_path / "absent"))


@pytest.mark.parametrize("slurm_on_path", [True, False])
def test_a_login_shell_is_used_only_if_slurm_is_not_on_path(tmp_path, monkeypatch, slurm_on_path):
    (tmp_path / "bash").symlink_to(needs.program("bash"))
    if slurm_on_path:
        (tmp_path / "sbatch").symlink_to(needs.program("true"))
    (tmp_path / ".bash_profile").write_text("PROFILE=read")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert connect(None).run("printf %s $PROFILE").stdout == (b"" if slurm_on_path else b"read")


def test_ctrl_c_lets_a_local_script_finish(tmp_path):
    script = f"touch {tmp_path}/began; sleep 0.5; touch {tmp_path}/ended"
    code = f"from slurmrun.transport import connect; connect(None).run({script!r})"
    caller = subprocess.Popen(
        [sys.executable, "-c", code],
        start_new_session=True,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until((tmp_path / "began").exists, 15)
    os.killpg(caller.pid, signal.SIGINT)
    assert b"KeyboardInterrupt" in caller.communicate()[1]
    until((tmp_path / "ended").exists, 15)


@pytest.mark.parametrize("host", ["lab", "me@lab", "ssh://me@lab:7", "gpu1", "gpu2", "far", "other"])
def test_the_route_to_a_host_is_the_same_without_ssh(tmp_path, monkeypatch, host):
    needs.program("ssh")
    (tmp_path / "a.conf").write_text("Host lab\n HostName %h.example\n Port=2200\nHost never\n User nobody\n")
    (tmp_path / "b.inc").write_text('IdentityFile "/my keys/%r"\nProxyJump a@one:2,lab\n')
    (tmp_path / "config").write_text(
        f"""Include {tmp_path}/*.conf
Host gpu? !gpu2
  User ml # a comment
  Include {tmp_path}/b.inc
Match host lab.example user me
  HostKeyAlias mine
Match originalhost far exec "test %p = 22"
  ProxyCommand nc "%h" %p
Match final !host other
  ConnectTimeout 4
Host *
  ProxyJump none
  IdentityFile /key
  UserKnownHostsFile "/a b/known" /c
"""
    )

    def summary():
        return [
            (
                (hop.hostname, hop.port, hop.user, hop.connect_timeout, hop.get("hostkeyalias")),
                (hop.get("proxycommand"), hop.paths("identityfile"), hop.paths("userknownhostsfile")),
            )
            for hop in resolve(host, str(tmp_path / "config"), dict(os.environ)).route()
        ]

    expected = summary()
    monkeypatch.setenv("PATH", "")
    assert summary() == expected


@pytest.mark.parametrize("ssh", [True, False])
@pytest.mark.parametrize(("text", "message"), [("ProxyJump a,lab", "loop"), ("Match nonsense x", "[Mm]atch")])
def test_a_broken_ssh_config_is_reported(tmp_path, monkeypatch, ssh, text, message):
    (tmp_path / "config").write_text(text + "\n")
    if not ssh:
        monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=message):
        resolve("lab", str(tmp_path / "config"), dict(os.environ)).route()


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("User me", False),
        ("ControlMaster auto", True),
        ("ControlPath DIR/%C", True),
        ("CertificateFile DIR/cert", True),
        ("IdentityFile DIR/signed", True),
        ("IdentityFile DIR/token", True),
        ("PKCS11Provider DIR/card.so", True),
        ("PreferredAuthentications keyboard-interactive,publickey", True),
        ("UserKnownHostsFile DIR/authority", True),
    ],
)
def test_auto_chooses_openssh_for_settings_that_fabric_does_not_support(tmp_path, line, needed):
    (tmp_path / "signed-cert.pub").touch()
    (tmp_path / "token.pub").write_text("sk-ssh-ed25519@openssh.com AAAA")
    (tmp_path / "authority").write_text("@cert-authority * ssh-ed25519 AAAA")
    text = f"{line}\nIdentityFile DIR/key\nUserKnownHostsFile DIR/known\nGlobalKnownHostsFile none\n"
    (tmp_path / "config").write_text(text.replace("DIR", str(tmp_path)))
    assert needs_openssh(resolve("lab", str(tmp_path / "config"), dict(os.environ))) == needed


def test_a_long_script_is_compressed_and_runs_unchanged():
    text = "it's \\ $HOME 中文 \udcff\n" * 2000
    script = f"cat <<'END'\n{text}END\ncat; exit 7\n"
    sent = request(script, "PATH=/nowhere; cat() { command -p cat; }", "tok", compress=True)
    frame = Frame("tok")
    output = frame.feed(subprocess.run(shell(login=False), input=sent + b"input", capture_output=True).stdout)
    assert (output, frame.status) == (text.encode(errors="surrogateescape") + b"input", 7)
    assert len(sent) < len(script) / 10
