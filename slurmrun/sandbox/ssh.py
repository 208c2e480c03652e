"""Configure sshd, its keys, and the client's side of the login."""

import grp
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from slurmrun.sandbox.errors import SandboxError, error_lines
from slurmrun.sandbox.layout import CLUSTER, Daemon, Layout
from slurmrun.sandbox.network import LOOPBACK
from slurmrun.sandbox.programs import SSH_CLIENTS, SSHD_PARTS, SYSTEM_PATH, Programs
from slurmrun.sandbox.slurm import write_wrapper

_PRIVSEP_DIR = b"/run/sshd"
_NOBODY = 65534


def configure(
    layout: Layout, link: Path, programs: Programs, port: int, account: pwd.struct_passwd, extra: Sequence[str]
) -> Daemon:
    for name in SSH_CLIENTS:
        if name in programs.paths and not shutil.which(name, path=SYSTEM_PATH):
            write_wrapper(layout.bin / name, programs.client_argv(name), {})
    _write_keys(link, programs, port, account)
    _write_client_config(layout, link, port, account)
    privsep_dir = _own_privsep_dir(layout, programs)
    parts = _sshd_parts(link, programs, privsep_dir)
    (link / "sshd_config").write_text(_sshd_config(layout, link, parts, port, account, extra))
    # The linker may have stored the name of sshd's unprivileged account as the end of the folder's path.
    unprivileged = ["sshd", *([privsep_dir.name] if privsep_dir else [])]
    env = programs.daemon_env() | _write_accounts(layout, link, account, unprivileged)
    return Daemon([str(parts["sshd"]), "-D", "-e", "-f", f"{link}/sshd_config"], env, f"{LOOPBACK}:{port}")


def _write_keys(link: Path, programs: Programs, port: int, account: pwd.struct_passwd) -> None:
    for key in ("host_key", "client_key"):
        arguments = ["-q", "-t", "ed25519", "-N", "", "-C", CLUSTER, "-f", str(link / key)]
        result = subprocess.run([*programs.client_argv("ssh-keygen"), *arguments], capture_output=True, text=True)
        if result.returncode:
            raise SandboxError(f"ssh-keygen failed:\n{error_lines(result.stderr)}")
    os.chown(link / "client_key", account.pw_uid, -1)
    (link / "known_hosts").write_text(f"[{LOOPBACK}]:{port} {(link / 'host_key.pub').read_text()}")


def _write_client_config(layout: Layout, link: Path, port: int, account: pwd.struct_passwd) -> None:
    # SSH clients read spaces and percent signs differently, so the link is used instead of a path that has them.
    keys = layout.daemons if re.fullmatch(r"[\w/.+-]+", str(layout.daemons), re.ASCII) else link
    layout.ssh_config.write_text(
        f"Host {CLUSTER}\n"
        f"    HostName {LOOPBACK}\n"
        f"    Port {port}\n"
        f"    User {account.pw_name}\n"
        f"    IdentityFile {keys}/client_key\n"
        "    IdentitiesOnly yes\n"
        f"    UserKnownHostsFile {keys}/known_hosts\n"
        "    StrictHostKeyChecking yes\n"
    )


def _own_privsep_dir(layout: Layout, programs: Programs) -> Path | None:
    """As root, sshd runs its unauthenticated part in an empty folder, which exists only if sshd is installed."""
    if os.geteuid() != 0 or os.path.isdir(_PRIVSEP_DIR) or not programs.nss_wrapper:
        return None
    layout.empty.mkdir(0o755)
    return layout.link(layout.empty, "", len(_PRIVSEP_DIR) - len("/tmp/"))


def _sshd_parts(link: Path, programs: Programs, privsep_dir: Path | None) -> dict[str, Path]:
    """The folder's path is compiled in. To change it, the programs are copied with another path of equal length."""
    parts = {name: link / "libexec" / name for name in ("sshd", *SSHD_PARTS) if name in programs.paths}
    for name, part in parts.items():
        if privsep_dir:
            part.write_bytes(
                programs.paths[name].read_bytes().replace(_PRIVSEP_DIR + b"\0", bytes(privsep_dir) + b"\0")
            )
            part.chmod(0o755)
        else:
            part.symlink_to(programs.paths[name])
    return parts


def _sshd_config(
    layout: Layout, link: Path, parts: dict[str, Path], port: int, account: pwd.struct_passwd, extra: Sequence[str]
) -> str:
    # sshd keeps the first value of a keyword, and a Match block lasts to the end of the file.
    first_match = next((i for i, line in enumerate(extra) if re.match(r"(?i)\s*Match\s", line)), len(extra))
    general, matches = extra[:first_match], extra[first_match:]
    variables = [found[1] for line in general if (found := re.match(r"(?i)\s*SetEnv\s+(.*)", line))]
    variables += [f'"SLURM_CONF={layout.slurm_conf}" "HOME={layout.home}" "PATH={layout.bin}:{SYSTEM_PATH}"']
    options = {"sshd-session": "SshdSessionPath", "sshd-auth": "SshdAuthPath"}
    lines = [
        f"ListenAddress {LOOPBACK}:{port}",
        f"HostKey {link}/host_key",
        f"AllowUsers {account.pw_name}",
        f"AuthorizedKeysFile {link}/client_key.pub",
        "AuthenticationMethods publickey",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "UsePAM no",
        f"SetEnv {' '.join(variables)}",
        *general,
        *(f"{option} {parts[name]}" for name, option in options.items() if name in parts),
        # OpenSSH that has these parts also blocks an address for a while after probes or failed logins.
        *(["PerSourcePenalties no"] if "sshd-session" in parts else []),
        "StrictModes no",
        "PermitUserRC no",
        "PrintLastLog no",
        "PrintMotd no",
        "PidFile none",
        "MaxStartups 200",
        *([] if any("sftp" in line for line in general) else ["Subsystem sftp internal-sftp"]),
        *matches,
    ]
    return "\n".join([*lines, ""])


def _write_accounts(layout: Layout, link: Path, account: pwd.struct_passwd, unprivileged: list[str]) -> dict[str, str]:
    """Write sshd's accounts: the user, unlocked and with a home in the sandbox, and those that it needs as root."""
    name, member_of = account.pw_name, os.getgrouplist(account.pw_name, account.pw_gid)
    files = {
        "passwd": [
            f"{name}:x:{account.pw_uid}:{account.pw_gid}::{layout.home}:{shutil.which('bash')}",
            *(f"{other}:x:{_NOBODY}:{_NOBODY}::/nonexistent:/bin/false" for other in unprivileged),
        ],
        "group": [f"{group.gr_name}:x:{group.gr_gid}:{name}" for group in grp.getgrall() if group.gr_gid in member_of],
        "shadow": [f"{name}:*:::::::"],
    }
    for kind, lines in files.items():
        (link / kind).write_text("".join(f"{line}\n" for line in lines))
    return {f"NSS_WRAPPER_{kind.upper()}": str(link / kind) for kind in files}
