"""How the script watches, restarts and reports its job: the runtime files that it needs, and their settings."""

from slurmrun.frameworks.base import Workload
from slurmrun.plan.addition import Addition
from slurmrun.plan.allocation import Allocation
from slurmrun.spec.kinds import secret_name
from slurmrun.spec.resolve import Resolved
from slurmrun.spec.schema import Notify, Restart
from slurmrun.spec.units import brief_time, seconds

_DEFAULT_WHEN = ("crash", "hang", "node", "preempt")
_EVENTS = ("start", "end", "failure", "restart", "hang")
_HANG_AFTER = "30m"
_NPU_RELEASE_SECONDS = 10


def supervise(resolved: Resolved, workload: Workload, allocation: Allocation) -> Addition:
    recipe, requeue = resolved.recipe, resolved.cluster.profile.requeue
    restart, notify = recipe.restart, recipe.notify
    default = () if recipe.framework == "shell" else _DEFAULT_WHEN
    when = list(dict.fromkeys(default if restart.when is None else restart.when))
    notifies = bool(notify.mail or notify.webhook or notify.command)
    if notify != Notify() and not notifies:
        raise resolved.error(("notify",), "says nowhere to send to; add mail, webhook or command")
    if not (when or notifies or restart != Restart(when=restart.when)):
        return Addition()
    _check_time(resolved, when, allocation)
    watches = "hang" in when or restart.hang_after is not None or notifies
    signal = (restart.signal or ("none" if workload.step_pattern else "usr1")).upper().removeprefix("SIG")
    settings: dict[str, str | int | None] = {
        "when": " ".join(when),
        "requeue": requeue,
        "max_restarts": restart.max,
        "max_attempts": restart.max_attempts,
        "max_excluded": restart.max_excluded,
        "release_time": _NPU_RELEASE_SECONDS if allocation.devices and resolved.accelerator == "ascend" else 0,
        "progress_file": restart.progress,
        "hang_after": seconds(restart.hang_after or _HANG_AFTER) if watches else 0,
        "step_pattern": workload.step_pattern,
        "uses_ray": "yes" if workload.uses_ray else None,
        "total_time": seconds(restart.total_time or "0"),
        "warn_before": seconds(restart.warn_before) if restart.warn_before else None,
        "signal": None if signal == "NONE" else signal,
    }
    runtime = ["restart", "watchdog", "probes"]
    if requeue != "never" and not {"node", "preempt", "time"}.isdisjoint(when):
        runtime.append("handover")
    secret = secret_name(notify.webhook or "")
    if notifies:
        runtime.append("notify")
        settings |= {
            "name": recipe.name,
            "notify_on": " ".join(_EVENTS if notify.on is None else notify.on),
            "mail": notify.mail,
            "webhook": None if secret else notify.webhook,
            "webhook_secret": secret,
            "webhook_format": notify.format,
            "notify_command": notify.command,
        }
    return Addition(runtime, settings, [secret] if secret else [], ["curl"] if notify.webhook else [])


def _check_time(resolved: Resolved, when: list[str], allocation: Allocation) -> None:
    if "time" in when and resolved.cluster.profile.requeue == "never":
        raise resolved.error(
            ("restart", "when"), "`time` needs a new allocation, and the profile says `requeue: never`"
        )
    lead = resolved.recipe.restart.warn_before
    if lead and allocation.seconds and seconds(lead) > allocation.seconds * 3 // 4:
        problem = f"leaves too little of {brief_time(allocation.seconds)} to train in; use three quarters at most"
        raise resolved.error(("restart", "warn_before"), problem)
