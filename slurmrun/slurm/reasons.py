"""Explains why a job is pending, and whether it can start without changes."""

import re

_FIX = "Cancel the run, and resume it with"
# Each row has a pattern for Slurm's reason, whether the job can start by itself (None if unknown), and the explanation.
_REASONS: tuple[tuple[str, bool | None, str], ...] = (
    ("Resources", True, "It is next in line, and waits for enough nodes to become free."),
    ("Priority", True, "Jobs of higher priority are ahead of it. A shorter --time may let it start before them."),
    ("DependencyNeverSatisfied", False, "The job that it waits for did not succeed. Cancel it."),
    ("Dependency", True, "It waits for another job to end."),
    ("BeginTime", True, "It waits for its start time; after a requeue Slurm waits about two minutes."),
    ("JobHeldUser", False, "It is held. Release it with `scontrol release {job}`."),
    ("JobHeldAdmin", False, "An administrator holds it, and only one can release it."),
    (
        "JobHoldMaxRequeue|.*requeued.held|.*env_retrieval_failed",
        False,
        "Slurm could not start it on its nodes, and holds it. Try `scontrol release {job}`, or ask an admin.",
    ),
    (".*(TimeLimit|MaxWall.*)", False, f"It asks for more time than is allowed. {_FIX} a shorter --time."),
    (
        "PartitionNodeLimit|PartitionConfig",
        False,
        f"The partition has too few usable nodes of this size. {_FIX} other resources.nodes or resources.partition.",
    ),
    ("BadConstraints", False, f"No set of nodes has what it asks for. {_FIX} other `resources` or sbatch.constraint."),
    (
        "Invalid(Account|QOS)|(Account|QOS)NotAllowed|AccountingPolicy",
        False,
        f"Its account or QOS is not allowed here. {_FIX} another resources.account or resources.qos.",
    ),
    (
        "(QOS|Assoc)(Max.*Per(Job|Node).*|Min.*)",
        False,
        f"Its size is outside what one job may have. {_FIX} other `resources`, or another resources.qos.",
    ),
    ("(QOS|Assoc)Grp(?!.*Run).*(Minutes|Wall).*", None, "The account's time budget is used up. Ask an administrator."),
    ("(QOS|Assoc|Max).*", True, "You, or your account, are at a limit. It starts when other jobs end."),
    ("Partition(Down|Inactive|Drain)", None, "The partition is closed until an administrator opens it."),
    (
        "ReqNodeNotAvail.*|Nodes required.*|NodeDown",
        None,
        "Nodes that it needs are down or reserved. Before maintenance, a job with a shorter --time may still start.",
    ),
    ("Reservation.*", True, "It waits for its reservation to begin."),
    ("Licenses", True, "It waits for a licence."),
    ("|Prolog|Cleaning|WaitingForScheduling", True, "Slurm has not scheduled it yet."),
)


def explain(reason: str | None, job_id: str | None) -> tuple[bool | None, str]:
    for pattern, can_start, text in _REASONS:
        if re.fullmatch(pattern, reason or ""):
            return can_start, text.format(job=job_id)
    return None, f"Slurm's reason is {reason}; `man squeue` explains it."
