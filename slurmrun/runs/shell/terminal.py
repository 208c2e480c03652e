"""Opens a terminal, or runs one command, inside a running job or in a new allocation."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

import msgspec

from slurmrun import quoting
from slurmrun.config.job import Job
from slurmrun.errors import InputError, SlurmrunError
from slurmrun.runs import manage
from slurmrun.runs.scripts import Setting
from slurmrun.runs.shell.forward import Forward
from slurmrun.runs.site import Site, log
from slurmrun.runs.state import tracking
from slurmrun.runs.state.run import Run
from slurmrun.transport import Stream
from slurmrun.transport.console import Console

# The allocation waits after its last setup line. It must not touch the files of a real run of the same recipe.
_SHELL_OVERRIDES = (
    'setup=["terminal::hold"]',
    *(f"{key}=!unset" for key in ("output", "upload", "notify", "restart", "stages.train.creates")),
    "restart.when=[]",
    "tags.shell=yes",
)


def open_shell(site: Site, name: str, *, node: str | None, command: Sequence[str], forward: Sequence[str]) -> int:
    """Attach this process's standard streams, and return the exit status of the shell or the command."""
    with _listening(forward) as forwards:
        return _enter(site, tracking.one(site, name)[0], node, command, forwards, fresh=False)


def open_fresh_shell(
    site: Site,
    plan_job: Job,
    launch: Callable[[Job], Run],
    *,
    node: str | None,
    command: Sequence[str],
    forward: Sequence[str],
) -> int:
    shell_job = _shell_job(plan_job)
    with _listening(forward) as forwards:
        run = launch(shell_job)
        try:
            log.warning(f"run {run.id} is job {run.job_id} on {run.cluster}; it ends when you leave")
            return _enter(site, run, node, command, forwards, fresh=True)
        finally:
            _release(site, run)


def _shell_job(job: Job) -> Job:
    if job.only or job.skip:
        raise InputError("a shell runs no stage, so --only and --skip do not apply")
    given = job.set
    if isinstance(given, Mapping):
        given = [f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in given.items()]
    return msgspec.structs.replace(job, only=["train"], set=[*given, *_SHELL_OVERRIDES])


def _release(site: Site, run: Run) -> None:
    try:
        manage.cancel(site, [run.id])
        log.warning(f"{run.id} is released")
    except SlurmrunError as error:
        log.warning(f"{error}\n{run.id} is not released; it ends by itself when it has run for a while with no shell")


@contextmanager
def _listening(texts: Sequence[str]) -> Iterator[list[Forward]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Forward(str(text)))) for text in texts]


def _enter(
    site: Site, run: Run, node: str | None, command: Sequence[str], forwards: list[Forward], *, fresh: bool
) -> int:
    if node and node.isdecimal() and int(node) >= run.nodes and node not in run.node_list:
        raise InputError(f"--node {node}: {run.id} has ranks 0 to {run.nodes - 1}")
    run, step = _await_step(site, run, fresh)
    names = step["sr_names"].split()
    rank = _rank(node, names)
    place: dict[str, Setting] = {"job": run.job_id, "node": names[rank], "cpus": step["sr_node_cpus"]}
    console = Console()

    def connect(port: int, data: Iterable[bytes]) -> Stream:
        return site.start("relay", (), data, port=port, address=step["sr_addresses"].split()[rank], **place)

    for each in forwards:
        each.serve(connect, console.note)
        log.warning(f"127.0.0.1:{each.local} reaches port {each.port} on {names[rank]}")
    if command:
        code = f"exec -- {' '.join(map(quoting.bash, command))}"
    else:
        # ~/.bashrc would override the job's PATH, and Apptainer's PROMPT_COMMAND would override the prompt.
        prompt = quoting.bash(f"{run.id}@{names[rank]}:\\w\\$ ")
        code = f"PROMPT_COMMAND= PS1={prompt} exec bash --norc" + " -i" * console.is_terminal
    step |= {
        "sr_rank": str(rank),
        "sr_tag": f":shell-{os.urandom(6).hex()}",
        "sr_pty": "yes" * console.is_terminal,
        "sr_command": code,
    }
    stream = site.start(
        "attach",
        [f"{name}={value}" for name, value in step.items()],
        console.input(),
        dir=run.dir,
        size=console.size and f"rows {console.size[0]} cols {console.size[1]}",
        term=os.environ.get("TERM") or "xterm",
        **place,
    )
    return console.attach(stream)


def _await_step(site: Site, run: Run, fresh: bool) -> tuple[Run, dict[str, str]]:
    """Wait until a stage is running. Return the run, and the arguments of that stage's job step."""
    began, reported_state = time.monotonic(), ""
    while run.is_live:
        if run.state == "running":
            words = os.fsdecode(site.call("find_step", dir=run.dir, attempt=run.attempt, fresh=fresh)).split("\0")
            step = dict(word.split("=", 1) for word in words if "=" in word)
            if step and step.pop("sr_job") == run.job_id:
                return run, step
        if reported_state != run.state:
            reported_state = run.state
            reason = f" ({run.reason})" if run.reason else ""
            log.warning(
                f"{run.id} is {'starting' if reported_state == 'running' else reported_state}{reason}; waiting for it"
            )
        time.sleep(tracking.pause_after(time.monotonic() - began))
        run = tracking.with_retries(lambda name=run.id: tracking.one(site, name), None)[0]  # type: ignore[misc]
    advice = f"see `slurmrun why {run.id}`" if fresh else "`slurmrun shell --recipe` gives a fresh allocation"
    raise InputError(f"{run.id} has ended ({run.state}{f': {run.reason}' if run.reason else ''}); {advice}")


def _rank(node: str | None, names: list[str]) -> int:
    if node is None:
        return 0
    if node.isdecimal() and int(node) < len(names):
        return int(node)
    if node in names:
        return names.index(node)
    raise InputError(f"--node {node}: give a rank from 0 to {len(names) - 1}, or one of {', '.join(names)}")
