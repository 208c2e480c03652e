"""Launching and resuming: one remote command, which is safe to repeat."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from slurmrun.checks.finding import refuse_errors
from slurmrun.errors import InputError, UnreachableError
from slurmrun.plan import Plan, make_plan
from slurmrun.plan.stages import as_before
from slurmrun.record import FORMAT, Record
from slurmrun.runs import preflight, tracking
from slurmrun.runs.archive import NewRun, Progress, pack
from slurmrun.runs.directory import parse_report
from slurmrun.runs.reader import as_file
from slurmrun.runs.run import Run, check_new_id
from slurmrun.runs.site import Setting, Site, log
from slurmrun.runs.snapshot import Snapshot, take_snapshot
from slurmrun.script import render_script, stored_plan
from slurmrun.spec import overrides
from slurmrun.spec.job import Job
from slurmrun.spec.resolve import resolve, resolve_again
from slurmrun.spec.sweep import Sweep, combinations
from slurmrun.transport import LoginRefusedError

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_RETRY_DELAYS = (0.5, 1, 2, 4, 8)
Judge = Callable[[dict[str, str]], None]


def plan_runs(site: Site, job: Job, sweep: Sweep, run_id: str | None) -> dict[str, Plan]:
    """The plan of each run, by its id."""
    each_runs = combinations(sweep)
    first = make_plan(resolve(job, site.cluster, each_runs[0]), job.only, job.skip)
    suffix = "".join(random.SystemRandom().choices(_ID_LETTERS, k=4))
    base = f"{first.slug}-{time.strftime('%m%d')}-{suffix}" if run_id is None else check_new_id(run_id)
    if not sweep:
        return {base: first}
    plans = {}
    for number, layers in enumerate(each_runs):
        own_id = check_new_id(f"{base}-{number:0{len(str(len(each_runs) - 1))}}")
        own = {"tags.sweep": base}
        for key in ("output", "upload"):  # The runs must not write over one another.
            if (place := getattr(first.recipe, key)) and not any(key in layer.data for layer in layers):
                own[key] = f"{place.rstrip('/')}/{own_id}"
        extra = [*layers, *(overrides.from_value(key, value, "--sweep") for key, value in own.items())]
        plans[own_id] = make_plan(resolve(job, site.cluster, extra), job.only, job.skip)
    return plans


def launch(site: Site, plans: dict[str, Plan], after: str | None, check: bool, progress: Progress | None) -> list[Run]:
    (first_id, first), every = next(iter(plans.items())), list(plans.values())
    secrets = [_secrets(plan) for plan in every]
    snapshot = _snapshot(first)
    commit, dirty = (snapshot.commit, snapshot.dirty) if snapshot else (None, None)
    runs = [
        NewRun(render_script(plan), Record(FORMAT, run_id, stored_plan(plan), commit, dirty), own)
        for (run_id, plan), own in zip(plans.items(), secrets, strict=True)
    ]

    def judge(facts: dict[str, str]) -> None:
        if "exists" not in facts:
            found = preflight.findings(every, facts, waits=after is not None)
            refuse_errors(found)
            for finding in found:
                log.warning(str(finding))

    base = first.recipe.tags["sweep"] if first_id.startswith(first.recipe.tags.get("sweep", "/") + "-") else first_id
    advice = f"Launch again with --id {base}: no job will be submitted twice"
    try:
        return _send(
            site,
            "launch",
            lambda: pack(runs, snapshot.files if snapshot else None, progress),
            advice,
            judge if check else None,
            id=first_id,
            ids=list(plans),
            after=after,
            source_runs=[plan.source_run or "" for plan in every],
            dependencies=[plan.allocation.options.get("dependency") or "" for plan in every],
            visibility=first.recipe.visibility,
            hidden=sorted({name for own in secrets for name in own}),
            checked=check,
            **(preflight.questions(every) if check else {}),
        )
    except KeyboardInterrupt:
        log.warning(f"The job may or may not be queued. {advice}")
        raise


def resume(site: Site, name: str, changes: Job) -> Run:
    run, directory = tracking.one(site, name)
    if run.is_live:
        raise InputError(f"{run.id} is {run.state}; only an ended run can be resumed")
    stored = directory.record.plan
    resolved = resolve_again(stored.recipe, stored.accelerator, changes, site.cluster)
    for key in ("code", "output", "framework"):
        if getattr(resolved.recipe, key) != stored.recipe.get(key):
            raise InputError(f"a resumed run keeps its {key}; to change that, launch a new one")
    plan = make_plan(resolved, changes.only, changes.skip)
    if not changes.only and not changes.skip:
        before = make_plan(resolve_again(stored.recipe, stored.accelerator, Job(), site.cluster)).selected
        plan = make_plan(resolved, *as_before(plan.stages, stored.stages, before, plan.selected))
    again = NewRun(
        render_script(plan), msgspec.structs.replace(directory.record, plan=stored_plan(plan)), _secrets(plan)
    )
    return _send(
        site,
        "resume",
        lambda: pack([again], None, None),
        f"See `slurmrun status {run.id}` before you try again",
        None,
        id=run.id,
        number=len(directory.submissions),
        train_again=run.state == "succeeded" and "train" in plan.selected,
        visibility=plan.recipe.visibility,
        hidden=list(again.secrets),
    )[0]


def _snapshot(plan: Plan) -> Snapshot | None:
    if not plan.local_code:
        return None
    workdir = None if plan.profile.host else Path(plan.profile.workdir).expanduser().resolve()
    return take_snapshot(Path(plan.local_code), without=workdir)


def _secrets(plan: Plan) -> dict[str, str]:
    if unset := [name for name in plan.secrets if not os.environ.get(name)]:
        raise InputError(f"secrets: {', '.join(unset)} is not set in this shell; export it, and try again")
    return {name: os.environ[name] for name in plan.secrets + plan.optional_secrets if os.environ.get(name)}


def _send(
    site: Site,
    function: str,
    archive: Callable[[], Iterator[bytes]],
    advice: str,
    judge: Judge | None,
    **settings: Setting,
) -> list[Run]:
    """A link that breaks is tried again, since the cluster knows a repeat by its id. One that never opened is not."""
    opened = threading.Event()
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            return _converse(site, function, archive(), judge, opened, settings)
        except UnreachableError as error:
            if isinstance(error, LoginRefusedError) or not opened.is_set():
                raise
            delay = next(delays, None) if site.cluster.profile.host and not isinstance(error, _NoAnswerError) else None
            if delay is None:
                raise UnreachableError(f"{error}\n{advice}") from None
            log.warning(f"{error}; trying again")
            time.sleep(delay)


class _NoAnswerError(UnreachableError):
    """The link held, and Slurm was silent."""


def _converse(
    site: Site,
    function: str,
    archive: Iterator[bytes],
    judge: Judge | None,
    opened: threading.Event,
    settings: dict[str, Setting],
) -> list[Run]:
    """The command first reports its facts. The archive follows only if they pass, and is the word to go on."""
    decided, passed = threading.Event(), threading.Event()

    def when_passed() -> Iterator[bytes]:
        if judge is None or (decided.wait() and passed.is_set()):
            yield from archive

    with site.start(function, (), when_passed(), **settings) as stream:
        opened.set()
        source = as_file(stream)
        try:
            if judge and (facts := preflight.read_facts(source)) is not None:
                judge(facts)
                passed.set()
        finally:
            decided.set()
        output = source.read()
    try:
        site.finish(stream)
    except UnreachableError as error:
        raise _NoAnswerError(error) from None
    return tracking.runs_of(site, parse_report(output))
