"""Launches and resumes runs: turns plans into the run directories that are uploaded."""

import os
import random
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from slurmrun.checks.finding import refuse_errors
from slurmrun.config import overrides
from slurmrun.config.job import Job
from slurmrun.config.resolve import resolve_again, resolver
from slurmrun.config.sweep import Sweep, combinations
from slurmrun.errors import InputError
from slurmrun.plan import Plan, make_plan
from slurmrun.plan.stages import as_before
from slurmrun.record import FORMAT, Record
from slurmrun.runs.launch import delta, preflight
from slurmrun.runs.launch.archive import NewRun, Progress, pack_code, pack_runs
from slurmrun.runs.launch.snapshot import Snapshot, take_snapshot
from slurmrun.runs.launch.submission import Reply, send
from slurmrun.runs.site import Site, log
from slurmrun.runs.state import tracking
from slurmrun.runs.state.run import Run, check_new_id
from slurmrun.script import render_script, stored_plan

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


def plan_runs(site: Site, job: Job, sweep: Sweep, run_id: str | None) -> tuple[str, dict[str, Plan]]:
    """Return the id of the launch, and each run's plan by that run's id."""
    layers_per_run = combinations(sweep)
    resolve = resolver(job, site.cluster)
    first = make_plan(resolve(layers_per_run[0]), job.only, job.skip)
    suffix = "".join(random.SystemRandom().choices(_ID_LETTERS, k=4))
    base = f"{first.slug}-{time.strftime('%m%d')}-{suffix}" if run_id is None else check_new_id(run_id)
    if not sweep:
        return base, {base: first}
    plans = {}
    for number, layers in enumerate(layers_per_run):
        own_id = check_new_id(f"{base}-{number:0{len(str(len(layers_per_run) - 1))}}")
        own = {"tags.sweep": base}
        for key in ("output", "upload"):  # The runs must not overwrite each other's files.
            if (place := getattr(first.recipe, key)) and not any(key in layer.data for layer in layers):
                own[key] = f"{place.rstrip('/')}/{own_id}"
        extra = [*layers, *(overrides.from_value(key, value, "--sweep") for key, value in own.items())]
        plans[own_id] = make_plan(resolve(extra), job.only, job.skip)
    return base, plans


def launch(
    site: Site, launch_id: str, plans: dict[str, Plan], after: str | None, check: bool, progress: Progress | None
) -> list[Run]:
    (first_id, first), all_plans = next(iter(plans.items())), list(plans.values())
    secrets = [_secrets(plan) for plan in all_plans]
    snapshot = _snapshot(first)
    commit, dirty = (snapshot.commit, snapshot.dirty) if snapshot else (None, None)
    runs = [
        NewRun(render_script(plan), Record(FORMAT, run_id, stored_plan(plan), commit, dirty), own)
        for (run_id, plan), own in zip(plans.items(), secrets, strict=True)
    ]
    project = f"{first.recipe.visibility}-{delta.project_key(first.local_code)}" if first.local_code else ""
    packer = ThreadPoolExecutor(1)  # It packs the archive while we log in.
    packed = packer.submit(pack_runs, runs)
    packer.shutdown(wait=False)

    def new_code(facts: dict[str, str]) -> Iterable[bytes]:
        return pack_code(delta.compare(snapshot.files if snapshot else (), facts, project), list(plans), progress)

    def runs_if_checks_pass(facts: dict[str, str]) -> Iterable[bytes]:
        if check and "exists" not in facts:
            found = preflight.findings(all_plans, facts, waits=after is not None)
            refuse_errors(found)
            for finding in found:
                log.warning(str(finding))
        return [packed.result()]

    advice = f"Launch again with --id {launch_id}: no job will be submitted twice"
    try:
        return send(
            site,
            "launch",
            [*([Reply(new_code)] if snapshot else []), Reply(runs_if_checks_pass, awaits_facts=check)],
            advice,
            project=project,
            id=first_id,
            ids=list(plans),
            after=after,
            source_runs=[plan.source_run or "" for plan in all_plans],
            dependencies=[plan.allocation.options.get("dependency") or "" for plan in all_plans],
            visibility=first.recipe.visibility,
            secret_names=sorted({name for own in secrets for name in own}),
            preflight=check,
            **(preflight.fact_settings(all_plans) if check else {}),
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
        before = plan.selected
        with suppress(InputError):  # The stored recipe may be invalid today, and the changes may fix it.
            before = make_plan(resolve_again(stored.recipe, stored.accelerator, Job(), site.cluster)).selected
        plan = make_plan(resolved, *as_before(plan.stages, stored.stages, before, plan.selected))
    again = NewRun(
        render_script(plan), msgspec.structs.replace(directory.record, plan=stored_plan(plan)), _secrets(plan)
    )
    return send(
        site,
        "resume",
        [Reply(lambda _: [pack_runs([again])], awaits_facts=False)],
        f"See `slurmrun status {run.id}` before you try again",
        id=run.id,
        number=len(directory.submissions),
        train_again=run.state == "succeeded" and "train" in plan.selected,
        visibility=plan.recipe.visibility,
        secret_names=list(again.secrets),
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
