"""Launching and resuming: one remote command, which is safe to repeat."""

import os
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from slurmrun.errors import InputError, UnreachableError
from slurmrun.plan import Plan, make_plan
from slurmrun.record import FORMAT, Record
from slurmrun.runs import tracking
from slurmrun.runs.archive import Progress, pack
from slurmrun.runs.directory import parse_report
from slurmrun.runs.run import Run, check_new_id
from slurmrun.runs.site import Setting, Site, log
from slurmrun.runs.snapshot import take_snapshot
from slurmrun.script import render_script, stored_plan
from slurmrun.spec.job import Job
from slurmrun.spec.resolve import resolve_again
from slurmrun.transport import LoginRefusedError

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_RETRY_DELAYS = (0.5, 1, 2, 4, 8)


def new_id(plan: Plan) -> str:
    return f"{plan.slug}-{time.strftime('%m%d')}-{''.join(random.SystemRandom().choices(_ID_LETTERS, k=4))}"


def launch(site: Site, plan: Plan, run_id: str | None, after: str | None, progress: Progress | None) -> Run:
    run_id = new_id(plan) if run_id is None else check_new_id(run_id)
    secrets = _secrets(plan)
    record, files = Record(FORMAT, run_id, stored_plan(plan)), None
    if plan.local_code:
        workdir = None if plan.profile.host else Path(plan.profile.workdir).expanduser().resolve()
        snapshot = take_snapshot(Path(plan.local_code), without=workdir)
        record, files = msgspec.structs.replace(record, commit=snapshot.commit, dirty=snapshot.dirty), snapshot.files
    script = render_script(plan)
    advice = f"The job may or may not be queued. Launch again with --id {run_id}: it will not be submitted twice"
    try:
        return _send(
            site,
            plan,
            "launch",
            lambda: pack(script, record.text(), secrets, files, progress),
            advice,
            id=run_id,
            after=after,
            dependency=plan.allocation.options.get("dependency"),
        )
    except KeyboardInterrupt:
        log.warning(advice)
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
        plan = make_plan(
            resolved, skip=[name for name in before if name in plan.selected and name not in stored.stages]
        )
    secrets, script = _secrets(plan), render_script(plan)
    record = msgspec.structs.replace(directory.record, plan=stored_plan(plan))
    return _send(
        site,
        plan,
        "resume",
        lambda: pack(script, record.text(), secrets, None, None),
        f"See `slurmrun status {run.id}` before you try again",
        id=run.id,
        number=len(directory.submissions),
        train_again=run.state == "succeeded" and "train" in plan.selected,
    )


def _secrets(plan: Plan) -> dict[str, str]:
    if unset := [name for name in plan.secrets if not os.environ.get(name)]:
        raise InputError(f"secrets: {', '.join(unset)} is not set in this shell; export it, and try again")
    return {name: os.environ[name] for name in plan.secrets + plan.optional_secrets if os.environ.get(name)}


def _send(
    site: Site, plan: Plan, function: str, archive: Callable[[], Iterator[bytes]], advice: str, **settings: Setting
) -> Run:
    """A link that breaks is tried again, since the cluster knows a repeat by its id. One that never opened is not."""
    was_open = False
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            with site.start(function, (), archive(), hidden=plan.secrets + plan.optional_secrets, **settings) as stream:
                was_open = was_open or site.cluster.profile.host is not None
                output = b"".join(stream)
            break
        except UnreachableError as error:
            was_open = was_open and not isinstance(error, LoginRefusedError)
            if not was_open:
                raise
            if (delay := next(delays, None)) is None:
                raise UnreachableError(f"{error}\n{advice}") from None
            log.warning(f"{error}; trying again")
            time.sleep(delay)
    try:
        site.finish(stream)
    except UnreachableError as error:
        raise UnreachableError(f"{error}\n{advice}") from None
    return tracking.runs_of(site, parse_report(output))[0]
