"""Why a run failed, restarted or has not started."""

import re
from typing import Any, Literal, cast

import msgspec

from slurmrun import failures
from slurmrun.runs.site import Site
from slurmrun.runs.state import tracking
from slurmrun.runs.state.current import queued_job
from slurmrun.runs.state.directory import Directory
from slurmrun.runs.state.run import Run, timestamp
from slurmrun.slurm import reasons
from slurmrun.slurm.squeue import QueuedJob

Category = Literal["user", "transient", "hardware", "scheduler", "unknown"]

# The causes that no line of a log shows.
_ADVICE = {
    "hang": "No node showed a sign of life for restart.hang_after. Each process's stack is in {logs}/hang.*.txt. If "
    "the job was only quiet, raise restart.hang_after, or touch $SLURMRUN_HEARTBEAT_FILE.",
    "killed": "A signal ended a process, and no log says why. SIGKILL often comes from a lack of host memory "
    "(resources.memory), and SIGSEGV from a native library.",
    "zero-gradient": "No gradient reaches the trained weights, so the run was stopped. Check that the rows have "
    "answers within the sequence length. With MindSpeed's LoRA, set args.recompute-method to block.",
    "too-few-epochs": "verl would stop when its epochs end, and would not save the last steps. Resume with a higher "
    "args.trainer.total_epochs, or a lower args.trainer.total_training_steps.",
    "missing-command": "A command was not found, or is not executable. Check `command`, `setup`, `image` and `code`.",
    "device-fault": "The vendor's tool reports a faulty device. Tell the site about {node}.",
    "step-refused": "Slurm would not start a job step; its words are in {logs}/slurmrun.log.",
    "total-time": "restart.total_time is used up. `slurmrun resume` goes on, with the count at zero.",
    "cancelled": "The run was cancelled. `slurmrun resume` goes on from its last checkpoint.",
    "lost": "The job left the queue without a record of its end, as when its first node dies. Resume the run.",
    "unknown": "No known signature is in the logs. `slurmrun logs {id}` has them whole.",
}
_OWN_LINE = "Your own line under `{key}` failed. `slurmrun logs {id}` has what it printed."
_CATEGORIES: dict[str, Category] = {
    "cancelled": "scheduler",
    "time-limit": "scheduler",
    "preempted": "scheduler",
    "node-failure": "hardware",
    "host-oom": "user",
    "disk-full": "user",
}
_HINTS = {
    "verl": {
        "less_memory": "Under args.actor_rollout_ref, lower actor.ppo_max_token_len_per_gpu (or "
        "actor.ppo_micro_batch_size_per_gpu) or rollout.gpu_memory_utilization; or turn on the actor's "
        "optimizer_offload; or raise resources.nodes.",
        "learning_rate": "args.actor_rollout_ref.actor.optim.lr",
    },
    "mindspeed-llm": {
        "less_memory": "Lower args.micro-batch-size or args.seq-length, or raise args.tensor-model-parallel-size, "
        "args.pipeline-model-parallel-size or resources.nodes.",
        "learning_rate": "args.lr",
    },
    "": {
        "less_memory": "Lower the batch size or sequence length in `args`, or shard over more resources.devices.",
        "learning_rate": "the learning rate in `args`",
    },
}


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    """`cause` is None where nothing has gone wrong. The last two fields are for a pending run."""

    id: str
    cause: str | None
    category: Category
    node: str | None = None
    evidence: list[str] = []
    advice: str
    attempt: int | None = None
    expected_start: str | None = None
    can_start: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def diagnose(site: Site, name: str) -> Diagnosis:
    report = tracking.ask(site, [name])
    run, directory = tracking.runs_of(site, report)[0], report.directories[0]
    if run.state == "pending":
        return _pending(run, queued_job(directory, report))
    stop: dict[str, Any] = next((event for event in reversed(directory.events) if event["event"] == "stop"), {})
    if run.cause is None and (not stop or run.state == "succeeded"):
        return Diagnosis(id=run.id, cause=None, category="unknown", advice=f"The run's state is {run.state}.")
    if run.cause and (stop.get("attempt") != str(run.attempt) or stop["cause"] != run.cause):
        stop = _unrecorded(run)
    cause, category, node = stop["cause"], stop["category"], stop.get("node") or None
    evidence = [line for line in (stop.get("reason"), stop.get("evidence")) if line]
    if stop.get("source") == "logs":
        found, found_category, found_node, lines = _search(site, run, stop)
        if found != "unknown" or cause == "unknown":
            category = category if found == cause else found_category
            cause, node = found, found_node or node
        evidence = lines + (
            [stop["reason"]] if stop.get("reason") and (cause in ("hang", "killed") or not lines) else []
        )
    advice = _advice(run, directory, cause, node, stop["attempt"])
    if cause == "setup-error" and (own := re.search(r"this (\w+) line ended", "\n".join(evidence))):
        advice = _OWN_LINE.format(key=own[1], id=run.id)
    if run.state == "running":
        advice = f"That ended attempt {stop['attempt']}; the run has gone on since. {advice}"
    return Diagnosis(
        id=run.id,
        cause=cause,
        category=category,
        node=node,
        evidence=evidence,
        advice=advice,
        attempt=int(stop["attempt"]),
    )


def _unrecorded(run: Run) -> dict[str, Any]:
    """Slurm's word, in the form of the record that the job did not get to write."""
    source = "logs" if run.stage and run.cause in ("unknown", "lost") else "slurm"
    category = _CATEGORIES.get(run.cause or "", "unknown")
    known = {"attempt": run.attempt, "stage": run.stage, "reason": run.reason, "exit_code": run.exit_code}
    return known | {"cause": run.cause, "category": category, "source": source}


def _search(site: Site, run: Run, stop: dict[str, Any]) -> tuple[str, Category, str | None, list[str]]:
    output = site.call(
        "why",
        id=run.id,
        attempt=stop["attempt"],
        stage=stop["stage"],
        first_rank=stop.get("first_rank", "-"),
        status="hang" if stop["cause"] == "hang" else stop["exit_code"] or 1,
        table=failures.search_table(),
    )
    cause, category, rank, *lines = re.sub(r"\x1b\[[0-9;]*m", "", output.decode(errors="replace")).splitlines()
    nodes = next((each.node_list for each in run.history if each.attempt == int(stop["attempt"])), [])
    node = nodes[int(rank)] if rank.isdecimal() and int(rank) < len(nodes) else None
    if cause == "hang" and lines:
        node = lines[0].split()[3].rstrip(",")  # where a process is stopped, or stuck in the kernel
    return cause, cast(Category, category), node, lines


def _advice(run: Run, directory: Directory, cause: str, node: str | None, attempt: int) -> str:
    texts = {row.cause: row.advice for row in failures.signatures()} | _ADVICE
    hints = _HINTS.get(directory.record.plan.recipe.get("framework", ""), _HINTS[""])
    logs = f"{run.dir}/logs/attempt-{attempt}"
    return texts.get(cause, texts["unknown"]).format(node=node or "the node", id=run.id, logs=logs, **hints)


def _pending(run: Run, job: QueuedJob | None) -> Diagnosis:
    can_start, words = reasons.explain(run.reason, run.job_id)
    start = timestamp(job.started) if job and can_start is not False else None
    if can_start is False:
        words += " As it is, it will never start."
    else:
        words += f" Slurm expects it to start at {start}." if start else " Slurm has no estimate of its start yet."
    return Diagnosis(
        id=run.id,
        cause="pending",
        category="scheduler",
        evidence=[f"job {run.job_id} is {run.slurm_state or 'being submitted'}: {run.reason or 'no reason yet'}"],
        advice=words,
        expected_start=start,
        can_start=can_start,
    )
