"""A run's state: the queue joined with its directory."""

from typing import Any, cast

from msgspec import Struct

from slurmrun.metrics.progress import progress
from slurmrun.runs.site import SUBMIT_PATIENCE
from slurmrun.runs.state.directory import Directory, Report
from slurmrun.runs.state.history import history, training_share, training_start
from slurmrun.runs.state.run import Run, State, timestamp
from slurmrun.slurm.squeue import FINAL_STATES, QueuedJob

_STORAGE_LAG = 60
_COULD_NOT_WRITE = 122  # the status of disk::exit in the script
_SLURMS_CAUSES = {
    "TIMEOUT": "time-limit",
    "DEADLINE": "time-limit",
    "NODE_FAIL": "node-failure",
    "BOOT_FAIL": "node-failure",
    "OUT_OF_MEMORY": "host-oom",
    "PREEMPTED": "preempted",
}


class _Verdict(Struct):
    state: State
    reason: str | None = None
    exit_code: int | None = None
    ended: int | None = None


def describe(directory: Directory, report: Report, cluster: str) -> Run:
    plan, submission = directory.record.plan, directory.submissions[-1]
    job = queued_job(directory, report)
    verdict = _verdict(directory, job, report)
    starts = _of_kind(directory.events, "start")
    job_id = job.job_id if job else submission.job_id
    slurm = job or submission.ending
    started = starts[0]["t"] if starts else job.started if job and verdict.state == "running" else None
    attempts = history(directory.events, verdict.ended or report.now, verdict.state)
    stage = _last(directory.events, "stage").get("name")
    is_training = verdict.state == "running" and stage == "train"
    trained_s = report.now - (training_start(directory.events) or report.now) if is_training else None
    done = progress(directory.step_lines, directory.events, trained_s)
    return Run(
        id=directory.id,
        name=plan.name,
        cluster=cluster,
        job_id=job_id,
        job_ids=list(dict.fromkeys(filter(None, [*(each.job_id for each in directory.submissions), job_id]))),
        state=verdict.state,
        slurm_state=slurm.state or None if slurm and slurm.job_id else None,
        reason=verdict.reason,
        exit_code=verdict.exit_code,
        stage=stage,
        attempt=int(starts[-1]["attempt"]) if starts else 0,
        nodes=plan.nodes,
        node_list=_last(directory.events, "nodes").get("names", "").split(),
        devices_per_node=plan.devices_per_node,
        tags=plan.recipe.get("tags", {}),
        dir=directory.path,
        output=_output(directory),
        submitted=timestamp(directory.submissions[0].time),
        started=timestamp(started),
        ended=timestamp(verdict.ended),
        cause=_cause(directory, verdict.state, slurm),
        stages=plan.stages,
        step=done.step,
        total_steps=done.total_steps,
        time_left_s=done.time_left_s,
        scores=directory.scores,
        history=attempts,
        time_lost_s=sum(each.lost_s for each in attempts),
        training_share=training_share(attempts, (verdict.ended or report.now) - (started or 0)),
    )


def own_end(directory: Directory) -> dict[str, Any]:
    """The job's record of its end, unless it has started again since."""
    events = _of_kind(_current_events(directory), "start", "end")
    return events[-1] if events and events[-1]["event"] == "end" else {}


def queued_job(directory: Directory, report: Report) -> QueuedJob | None:
    submission = directory.submissions[-1]
    if submission.job_id is None:
        earlier = {each.job_id for each in directory.submissions}
        ours = (job for job in report.queue.values() if job.workdir == directory.path and job.job_id not in earlier)
        return next((job for job in ours if not job.is_over), None)
    job = report.queue.get(submission.job_id)
    ended = own_end(directory).get("t") or (submission.ending.ended if submission.ending else None)
    # Slurm uses job ids again, after a reset or when they wrap round.
    if job and job.workdir != directory.path and ended and (job.submitted or 0) > ended:
        return None
    return job


def _verdict(directory: Directory, job: QueuedJob | None, report: Report) -> _Verdict:
    submission, end = directory.submissions[-1], own_end(directory)
    # Slurm can requeue a job that has recorded its end. That job then only exits.
    if job and not job.is_over and not (end and (job.is_waiting or (job.started or 0) > end["t"])):
        return _Verdict("pending", job.reason) if job.is_waiting else _Verdict("running", _warning(directory))
    if end:
        code = int(end["exit_code"]) if end["exit_code"] else None
        return _Verdict(end["state"], end["reason"] or None, code, end["t"])
    events = _of_kind(_current_events(directory), "start", "requeued")
    was_running = bool(events) and events[-1]["event"] == "start"
    ending = job or submission.ending
    if ending and ending.is_over and directory.cancelled and ending.state != "COMPLETED":
        return _Verdict("cancelled", ended=ending.ended)
    if ending and ending.is_over:
        return _slurms_verdict(ending, None if events else submission.after)
    if ending is None and _is_newer_than_queue(directory, report):
        return _Verdict("running" if was_running else "pending")
    noticed = ending.ended if ending else None
    if directory.cancelled:
        return _Verdict("cancelled", ended=noticed)
    if submission.after and not events:
        return _Verdict("cancelled", f"it never started; it was waiting for {submission.after}", ended=noticed)
    if was_running and report.may_lag and noticed and report.now < noticed + _STORAGE_LAG:
        return _Verdict("running", "gone from the queue; its last record may still be on its way")
    return _Verdict("lost", "gone from Slurm, with no record of its end", ended=noticed)


def _is_newer_than_queue(directory: Directory, report: Report) -> bool:
    """Whether the latest job may have been submitted after Slurm had answered. A node's clock may be behind."""
    *earlier, latest = directory.submissions
    previous = report.queue.get(earlier[-1].job_id or "") if earlier else None
    patience = 0 if latest.job_id else SUBMIT_PATIENCE
    return (latest.time or 0) + patience >= report.now or bool(previous and not previous.is_over)


def _warning(directory: Directory) -> str | None:
    """The job withdraws a warning with an empty one."""
    return _last(_current_events(directory), "warning").get("text") or None


def _slurms_verdict(ending: QueuedJob, awaited: str | None) -> _Verdict:
    state = cast(State, FINAL_STATES[ending.state])
    if state == "failed":
        reason = f"Slurm says {ending.state}" + (f" ({ending.reason})" if ending.reason else "")
        return _Verdict(state, reason, ending.exit_code or None, ending.ended)
    cause = f"it never started; it was waiting for {awaited}" if awaited and state == "cancelled" else None
    return _Verdict(state, cause, 0 if state == "succeeded" else None, ending.ended)


def _cause(directory: Directory, state: State, slurm: QueuedJob | None) -> str | None:
    if state in ("pending", "running", "succeeded"):
        return None
    if state == "cancelled":
        return "cancelled"
    if recorded := own_end(directory).get("cause"):
        return str(recorded)
    if slurm and slurm.exit_code == _COULD_NOT_WRITE and not own_end(directory):
        return "disk-full"
    return "lost" if state == "lost" else _SLURMS_CAUSES.get(slurm.state if slurm else "", "unknown")


def _output(directory: Directory) -> str:
    noted: str | None = _last(directory.events, "start").get("output")
    return noted or directory.record.plan.output or f"{directory.path}/output"


def _current_events(directory: Directory) -> list[dict[str, Any]]:
    return [event for event in directory.events if event.get("submission") == len(directory.submissions) - 1]


def _of_kind(events: list[dict[str, Any]], *kinds: str) -> list[dict[str, Any]]:
    return [event for event in events if event.get("event") in kinds]


def _last(events: list[dict[str, Any]], kind: str) -> dict[str, Any]:
    return next(reversed(_of_kind(events, kind)), {})
