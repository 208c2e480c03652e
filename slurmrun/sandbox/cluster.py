"""Start, inspect, disturb and stop a sandbox."""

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
from slurmrun.sandbox.errors import SandboxError, telling_lines
from slurmrun.sandbox.layout import CLUSTER, Daemon, Layout, Record
from slurmrun.sandbox.processes import Processes, wait_until
from slurmrun.sandbox.settings import Settings

_START_SECONDS = 60
_CANCEL_SECONDS = 3
_DEFAULTS = Settings()


class Sandbox:
    """A cluster that lives in one directory. Any number of these objects, in any process, may name it."""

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
        """Those of the latest start; none before the first."""
        record = Record.load(self._layout.record)
        return tuple(record.nodes) if record else ()

    @property
    def ssh_port(self) -> int:
        return self._record().ssh_port

    def env(self) -> dict[str, str]:
        """What to add to an environment to make it that of a login node."""
        return {"PATH": f"{self.bin}:{os.environ.get('PATH', os.defpath)}", "SLURM_CONF": str(self._layout.slurm_conf)}

    def is_up(self) -> bool:
        """Whether every daemon runs."""
        record = Record.load(self._layout.record)
        return record is not None and os.path.exists(record.link) and all(map(self._processes.daemon, record.daemons))

    def up(self, settings: Settings = _DEFAULTS) -> None:
        """Return once jobs run. A sandbox that is up stays as it is; what is left of a broken one is ended first."""
        if sys.platform != "linux":
            raise SandboxError("the sandbox runs Slurm, which needs Linux: use a container or a virtual machine")
        if found := re.search(r'[:;"\\\n]', str(self.directory)):
            raise InputError(f"the sandbox cannot live in {self.directory}: PATH or sshd would trip on {found[0]!r}")
        account = settings.account()
        with self._locked():
            if self.is_up():
                return
            self._end()
            try:
                with contextlib.ExitStack() as ports:
                    self._start(self._configure(settings, account, ports))
                self._try_a_job(account)
            except BaseException:
                self._end()
                raise

    def down(self) -> None:
        """Cancel the jobs and end every process. The work directory stays."""
        if not self.directory.is_dir():
            if sys.platform == "linux":
                self._end()
            return
        with self._locked():
            self._cancel_jobs()
            self._end()

    def stop_daemon(self, name: str) -> None:
        """Stop "slurmctld", "sshd" or a node's slurmd. Its jobs and sessions go on."""
        self._daemon(name)
        self._processes.stop(name)

    def start_daemon(self, name: str) -> None:
        """Return once the daemon accepts connections."""
        daemon = self._daemon(name)
        if not self._processes.daemon(name):
            self._launch({name: daemon})

    def kill_node(self, name: str) -> None:
        """Cut a node's power: its slurmd, steps and jobs end without a word."""
        if name not in self.nodes:
            raise InputError(f"the sandbox has no node {name!r}; it has {', '.join(self.nodes) or 'none'}")
        self._processes.kill(name)

    def processes(self) -> list[int]:
        return sorted(process.pid for process in self._processes.owned())

    def job_processes(self) -> list[int]:
        """Those that jobs started, orphans included."""
        return sorted(process.pid for process in self._processes.of_jobs(self.nodes))

    def _configure(self, settings: Settings, account: pwd.struct_passwd, ports: contextlib.ExitStack) -> Record:
        layout = self._layout
        found = settings.programs or programs.find()
        net = network.Network.choose(settings.nodes, own_names=found.nss_wrapper is not None, held=ports)
        slurm.save_last_job_id(layout)
        shutil.rmtree(layout.daemons, ignore_errors=True)
        # Whoever reaches munge's socket can submit jobs.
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

        self._await(all_idle, "slurmctld", "did not see every node come up", list(record.daemons))

    def _before_controller(self, record: Record) -> None:
        """Where a subclass launches what slurmctld depends on, such as slurmdbd. munged is running."""

    def _launch(self, daemons: dict[str, Daemon]) -> None:
        for name, daemon in daemons.items():
            self._processes.start(name, daemon)
        for name, daemon in daemons.items():
            self._await(partial(network.accepts, daemon.listens), name, f"did not listen on {daemon.listens}", [name])

    def _await(self, ready: Callable[[], bool], name: str, complaint: str, needed: list[str]) -> None:
        def check() -> bool:
            for daemon in needed:
                if not self._processes.daemon(daemon):
                    raise self._failure(daemon, "stopped")
            return ready()

        if not wait_until(check, _START_SECONDS):
            raise self._failure(name, complaint)

    def _failure(self, name: str, complaint: str) -> SandboxError:
        output = self._layout.output(name)
        lines = telling_lines(output.read_text(errors="replace"))
        return SandboxError(f"the sandbox's {name} {complaint}; {output} says:\n{lines}")

    def _try_a_job(self, account: pwd.struct_passwd) -> None:
        options = [f"--job-name={CLUSTER}-check", f"--immediate={_START_SECONDS // 2}", "--chdir=/"]
        result = self._run("srun", *options, "true", account=account)
        if result.returncode:
            raise SandboxError(
                f"{account.pw_name} cannot run a job in the sandbox (its logs are in {self.logs}):\n"
                + telling_lines(result.stderr)
            )
        wait_until(lambda: not self._run("squeue", "--noheader").stdout, _CANCEL_SECONDS)

    def _cancel_jobs(self) -> None:
        """A job that is told of its end can record it; one that is only killed would seem lost."""
        if all(map(self._processes.daemon, ("munged", "slurmctld"))) and self.job_processes():
            jobs = self._run("squeue", "--noheader", "--all", "--format=%F", seconds=_CANCEL_SECONDS).stdout.split()
            if jobs:
                self._run("scancel", *jobs, seconds=_CANCEL_SECONDS)
                wait_until(lambda: not self.job_processes(), _CANCEL_SECONDS)

    def _end(self) -> None:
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
