"""The operations that are measured, and their commands for the floor and for slurmrun."""

import json
import shlex
import shutil
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import yaml

from benchmarks.cluster import HOST, Cluster, Link
from benchmarks.command import Command, slurmrun
from benchmarks.projects import ENTRY, Project


class Tool(ABC):
    """One user's set-up: `folder` on the client, and `workdir` on the cluster. Jobs ask for one node and no device."""

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]] = tuple(Link)

    def __init__(self, cluster: Cluster, link: Link, project: Project) -> None:
        self.cluster, self.link, self.code = cluster, link, project.code
        self.folder, self.workdir = cluster.new_folder(self.name), cluster.new_folder(f"{self.name}-work")
        self.env = cluster.box.env()

    @abstractmethod
    def render(self) -> Command:
        """Makes a batch script, and submits nothing."""

    @abstractmethod
    def launch(self, jobs: int) -> Command: ...

    @abstractmethod
    def status(self) -> Command:
        """Shows the status of the jobs that `queue_jobs` submitted."""

    def queue_jobs(self, jobs: int) -> None:
        self.launch(jobs).run()

    def script(self, rendered: str) -> str:
        """The batch script, given what `render` printed."""
        return rendered

    def count_pending(self, status: str) -> int:
        return status.upper().count("PENDING")

    def prepare_link(self) -> None:
        """Open a connection first, if the row measures an open connection."""
        if self.link is Link.OPEN:
            self.cluster.ssh(self.link, "true").run()

    def forget_code(self) -> None:
        """Delete the uploaded code, so that the next launch sends all of it."""
        shutil.rmtree(self.workdir)
        self.workdir.mkdir()


class Floor(Tool):
    """The simplest commands that do the work: tar, ssh, sbatch and squeue."""

    name = "floor"

    def render(self) -> Command:
        return Command([sys.executable, "-c", "import click, jinja2"], self.folder)

    def launch(self, jobs: int) -> Command:
        sbatch = ["sbatch", "--time=10", f"--wrap=bash {ENTRY}", *([f"--array=1-{jobs}"] if jobs > 1 else [])]
        if self.link is Link.LOCAL:
            return Command(sbatch, self.code, self.env)
        ssh = self._remote(f'cd "$(mktemp -dp {shlex.quote(str(self.workdir))})" && tar -xz && {shlex.join(sbatch)}')
        pipeline = f"tar -cz --exclude='./.*' . | {shlex.join(map(str, ssh.argv))}"
        return Command(["bash", "-o", "pipefail", "-c", pipeline], self.code, self.env)

    def queue_jobs(self, jobs: int) -> None:
        sbatch = f"sbatch --job-name={self.name} --time=10 --wrap=true"
        Command(["bash", "-ec", f"for _ in {{1..{jobs}}}; do {sbatch}; done"], self.folder, self.env).run()

    def status(self) -> Command:
        squeue = ["squeue", "--me", "--format=%i %j %T %M %R"]
        return Command(squeue, self.folder, self.env) if self.link is Link.LOCAL else self._remote(shlex.join(squeue))

    def count_pending(self, status: str) -> int:
        return status.count(f" {self.name} PENDING ")

    def _remote(self, script: str) -> Command:
        return self.cluster.ssh(self.link, f"bash -lc {shlex.quote(script)}")


class Slurmrun(Tool):
    name = "slurmrun"

    def __init__(self, cluster: Cluster, link: Link, project: Project) -> None:
        super().__init__(cluster, link, project)
        self.profile, self.recipe = self.folder / "cluster.yaml", self.folder / "train.yaml"
        # The account's own profile puts Slurm on PATH, as it does for the others.
        profile = yaml.safe_load(cluster.box.profile.read_text()) | {"workdir": str(self.workdir)}
        del profile["login_setup"], profile["host"], profile["ssh_config"]
        if link is not Link.LOCAL:
            profile |= {"host": HOST, "ssh_config": str(cluster.ssh_config(link))}
        self.profile.write_text(json.dumps(profile))
        recipe = {"framework": "shell", "command": f"bash {ENTRY}", "resources": {"time": 10}}
        # On the login node the others run the code in place.
        self.recipe.write_text(json.dumps(recipe if link is Link.LOCAL else recipe | {"code": str(self.code)}))

    def command(self, *arguments: str | Path) -> Command:
        env = self.env | {"SLURMRUN_CLUSTER": str(self.profile)}
        return slurmrun(*arguments, home=self.folder, cwd=self.folder, env=env)

    def render(self) -> Command:
        return slurmrun("render", "--recipe", "qwen3-8b", home=self.folder, cwd=self.folder)

    def launch(self, jobs: int) -> Command:
        sweep = ["--sweep", "env.SEED=" + ",".join(map(str, range(jobs)))] if jobs > 1 else []
        return self.command("launch", "--recipe", self.recipe, *sweep)

    def status(self) -> Command:
        return self.command("status")
