"""Parses the user's jobs from squeue, and the record of how a job ended."""

import re

from msgspec import Struct

from slurmrun.slurm.fields import epoch, format_option, records

# squeue.sh and runs/launch/start.sh rely on this order.
_COLUMNS = ("JobID", "State", "WorkDir", "exit_code", "EndTime", "SubmitTime", "StartTime", "Reason")
FORMAT = format_option(_COLUMNS)

# Any other state means that the job is live, including states that a later Slurm adds.
FINAL_STATES = {
    "COMPLETED": "succeeded",
    "CANCELLED": "cancelled",
    "REVOKED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "FAILED": "failed",
    "BOOT_FAIL": "failed",
    "NODE_FAIL": "failed",
    "OUT_OF_MEMORY": "failed",
    "PREEMPTED": "failed",
}
STATE_CODES = {
    "PD": "PENDING",
    "R": "RUNNING",
    "S": "SUSPENDED",
    "CG": "COMPLETING",
    "CF": "CONFIGURING",
    "CD": "COMPLETED",
    "CA": "CANCELLED",
    "F": "FAILED",
    "TO": "TIMEOUT",
    "NF": "NODE_FAIL",
    "PR": "PREEMPTED",
    "BF": "BOOT_FAIL",
    "DL": "DEADLINE",
    "OOM": "OUT_OF_MEMORY",
    "RQ": "REQUEUED",
    "RH": "REQUEUE_HOLD",
    "RF": "REQUEUE_FED",
    "RD": "RESV_DEL_HOLD",
    "RS": "RESIZING",
    "RV": "REVOKED",
    "SI": "SIGNALING",
    "SE": "SPECIAL_EXIT",
    "SO": "STAGE_OUT",
    "ST": "STOPPED",
}
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING")


class QueuedJob(Struct, frozen=True):
    job_id: str
    state: str
    workdir: str = ""
    exit_code: int | None = None
    ended: int | None = None
    submitted: int | None = None
    started: int | None = None
    reason: str | None = None

    @property
    def is_over(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def is_waiting(self) -> bool:
        return self.state in _WAITING


def parse_jobs(text: str) -> list[QueuedJob]:
    return [
        QueuedJob(job, state, workdir, exit_code(code), epoch(end), epoch(submit), epoch(start), _reason(reason))
        for job, state, workdir, code, end, submit, start, reason in records(text, len(_COLUMNS))
    ]


def parse_ending(line: str) -> QueuedJob | None:
    """Parse `JOB|STATE|EXIT|END` from sacct or squeue. The state is empty if Slurm had forgotten the job."""
    fields = line.strip().split("|")
    if len(fields) != 4:
        return None
    return QueuedJob(fields[0], fields[1].partition(" ")[0], exit_code=exit_code(fields[2]), ended=epoch(fields[3]))


def exit_code(text: str) -> int | None:
    """Return a shell's exit status from `STATUS:SIGNAL`, or from the raw wait status that older squeue prints."""
    if match := re.fullmatch("([0-9]{1,9}):([0-9]{1,9})", text):
        status, signal = int(match[1]), int(match[2])
    elif re.fullmatch("[0-9]{1,10}", text):
        status, signal = int(text) >> 8 & 0xFF, int(text) & 0x7F
    else:
        return None
    return 128 + signal if signal else status


def _reason(text: str) -> str | None:
    return None if text in ("", "None") else text
