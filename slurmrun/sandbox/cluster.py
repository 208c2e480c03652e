"""Start, inspect and stop a sandbox, and simulate failures in it."""

import contextlib
import fcntl
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from slurmrun import home
from slurmrun.errors import InputError
from slurmrun.sandbox import network, profile, programs, slurm, ssh
from slurmrun.sandbox.errors import SandboxError, error_lines
from slurmrun.sandbox.layout import CLUSTER, Daemon, Layout, Record
from slurmrun.sandbox.processes import Processes, wait_until
from slurmrun.sandbox.settings import Settings

_START_SECONDS = 60
_CANCEL_SECONDS = 3
_DEFAULTS = Settings()


class Sandbox:
    """A cluster whose state is in one directory. Several objects, in any process, can use the same directory."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = (directory or home.sandbox_dir()).resolve()
        self._layout = Layout(self.directory)
        self._processes = Processes(self._layout)
        self.workdir = self._layout.workdir
        self.home = self._layout.home
        self.bin = self._layout.bin
        self.logs = self._layout.logs
        self.profile = self._layout.profile
        self.ssh_config = self._layout.ssh_config

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names of the nodes at the latest start. It is empty before the first start."""
        record = Record.load(self._layout.record)
        return tuple(record.nodes) if record else ()

    @property
    def ssh_port(self) -> int:
        return self._record().ssh_port

    def env(self) -> dict[str, str]:
        """Return the environment variables that make a shell work like one on the login node."""
        return {"PATH": f"{self.bin}:{os.environ.get('PATH', os.defpath)}", "SLURM_CONF": str(self._layout.slurm_conf)}

    def is_up(self) -> bool:
        """Whether every daemon runs."""
        record = Record.load(self._layout.record)
        return record is not None and os.path.exists(record.link) and all(map(self._processes.daemon, record.daemons))

    def up(self, settings: Settings = _DEFAULTS) -> None:
        """Start the sandbox, and return when it can run jobs.

        A running sandbox is not changed. Leftover processes of a broken one are killed first.
        """
        if sys.platform != "linux":
            raise SandboxError("the sandbox runs Slurm, which needs Linux: use a container or a virtual machine")
        if found := re.search(r'[:;"\\\n]', str(self.directory)):
            raise InputError(f"the sandbox cannot be in {self.directory}: PATH or sshd cannot handle {found[0]!r}")
        account = settings.account()
        with self._locked():
            if self.is_up():
                return
            self._kill_all()
            try:
                with contextlib.ExitStack() as ports:
                    self._start(self._configure(settings, account, ports))
                self._run_test_job(account)
            except BaseException:
                self._kill_all()
                raise

    def down(self) -> None:
        """Cancel the jobs and kill every process. The work directory is kept."""
        if not self.directory.is_dir():
            if sys.platform == "linux":
                self._kill_all()
            return
        with self._locked():
            self._cancel_jobs()
            self._kill_all()

    def stop_daemon(self, name: str) -> None:
        """Stop "slurmctld", "sshd" or a node's slurmd. Its jobs and sessions continue."""
        self._daemon(name)
        self._processes.stop(name)

    def start_daemon(self, name: str) -> None:
        """Start a daemon, and return when it accepts connections."""
        daemon = self._daemon(name)
        if not self._processes.daemon(name):
            self._launch({name: daemon})

    def kill_node(self, name: str) -> None:
        """Simulate a power failure: kill the node's slurmd, steps and jobs before they can report anything."""
        if name not in self.nodes:
            raise InputError(f"the sandbox has no node {name!r}; it has {', '.join(self.nodes) or 'none'}")
        self._processes.kill(name)

    def processes(self) -> list[int]:
        return sorted(process.pid for process in self._processes.owned())

    def job_processes(self) -> list[int]:
        """Return the ids of the processes that jobs started, including orphans."""
        return sorted(process.pid for process in self._processes.of_jobs(self.nodes))

    def _configure(self, settings: Settings, account: pwd.struct_passwd, ports: contextlib.ExitStack) -> Record:
        layout = self._layout
        found = settings.programs or programs.find()
        net = network.Network.choose(settings.nodes, own_names=found.nss_wrapper is not None, held=ports)
        slurm.save_last_job_id(layout)
        shutil.rmtree(layout.daemons, ignore_errors=True)
        # The folder is private, because anyone with access to munge's socket can submit jobs.
        layout.daemons.mkdir(0o700)
        if account.pw_uid != os.geteuid():
            os.chown(layout.daemons, -1, account.pw_gid)
            layout.daemons.chmod(0o750)
        for folder in (layout.libexec, layout.logs, layout.pids, layout.bin, layout.workdir, layout.home):
            folder.mkdir(exist_ok=True)
        if os.geteuid() == 0:
            for folder in (layout.workdir, layout.home):
                os.chown(folder, account.pw_uid, account.pw_gid)
        link = layout.link(layout.daemons, "slurmrun-", 6)
        daemons = slurm.configure(layout, link, found, net, settings)
        daemons["sshd"] = ssh.configure(layout, link, found, net.ssh_port, account, settings.sshd_conf)
        profile.write(layout)
        record = Record(list(settings.nodes), net.ssh_port, str(link), daemons)
        record.save(layout.record)
        return record

    def _start(self, record: Record) -> None:
        self._launch({name: record.daemons[name] for name in ("munged", "sshd")})
        self._before_controller(record)
        self._launch({"slurmctld": record.daemons["slurmctld"]})
        self._launch({name: record.daemons[name] for name in record.nodes})

        def all_idle() -> bool:
            return set(self._run("sinfo", "--noheader", "--Node", "--format=%t").stdout.split()) == {"idle"}

        self._wait_for(all_idle, "slurmctld", "did not see every node come up", list(record.daemons))

    def _before_controller(self, record: Record) -> None:
        """A subclass can start daemons that slurmctld depends on here, such as slurmdbd. munged is running."""

    def _launch(self, daemons: dict[str, Daemon]) -> None:
        for name, daemon in daemons.items():
            self._processes.start(name, daemon)
        for name, daemon in daemons.items():
            self._wait_for(
                partial(network.accepts, daemon.listens), name, f"did not listen on {daemon.listens}", [name]
            )

    def _wait_for(self, ready: Callable[[], bool], name: str, problem: str, needed: list[str]) -> None:
        def check() -> bool:
            for daemon in needed:
                if not self._processes.daemon(daemon):
                    raise self._failure(daemon, "stopped")
            return ready()

        if not wait_until(check, _START_SECONDS):
            raise self._failure(name, problem)

    def _failure(self, name: str, problem: str) -> SandboxError:
        output = self._layout.output(name)
        lines = error_lines(output.read_text(errors="replace"))
        return SandboxError(f"the sandbox's {name} {problem}; from {output}:\n{lines}")

    def _run_test_job(self, account: pwd.struct_passwd) -> None:
        options = [f"--job-name={CLUSTER}-check", f"--immediate={_START_SECONDS // 2}", "--chdir=/"]
        result = self._run("srun", *options, "true", account=account)
        if result.returncode:
            raise SandboxError(
                f"{account.pw_name} cannot run a job in the sandbox (its logs are in {self.logs}):\n"
                + error_lines(result.stderr)
            )
        wait_until(lambda: not self._run("squeue", "--noheader").stdout, _CANCEL_SECONDS)

    def _cancel_jobs(self) -> None:
        """A cancelled job can record its end. A job that is only killed would be shown as lost."""
        if all(map(self._processes.daemon, ("munged", "slurmctld"))) and self.job_processes():
            jobs = self._run("squeue", "--noheader", "--all", "--format=%F", seconds=_CANCEL_SECONDS).stdout.split()
            if jobs:
                self._run("scancel", *jobs, seconds=_CANCEL_SECONDS)
                wait_until(lambda: not self.job_processes(), _CANCEL_SECONDS)

    def _kill_all(self) -> None:
        self._processes.kill()
        self._layout.remove_links()

    def _run(
        self, name: str, *arguments: str, account: pwd.struct_passwd | None = None, seconds: float = _START_SECONDS
    ) -> subprocess.CompletedProcess[str]:
        argv = [str(self.bin / name), *arguments]
        other = account if account and account.pw_uid != os.geteuid() else None
        try:
            return subprocess.run(
                argv,
                env={"PATH": programs.SYSTEM_PATH},
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=seconds,
                user=other.pw_uid if other else None,
                group=other.pw_gid if other else None,
                extra_groups=[] if other else None,
            )
        except (subprocess.TimeoutExpired, OSError) as error:
            return subprocess.CompletedProcess(argv, 1, "", str(error))

    def _record(self) -> Record:
        if record := Record.load(self._layout.record):
            return record
        raise SandboxError(f"no sandbox has been started in {self.directory}")

    def _daemon(self, name: str) -> Daemon:
        record = self._record()
        if name not in record.daemons:
            raise InputError(f"the sandbox has no daemon {name!r}; it has {', '.join(record.daemons)}")
        if not os.path.exists(record.link):
            raise SandboxError(f"the sandbox in {self.directory} is down")
        return record.daemons[name]

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            with self._layout.lock.open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise SandboxError(f"the sandbox in {self.directory} failed: {error}") from error
