"""The preflight's rules about Slurm: whether the job can ever start, and whether it can now."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from slurmrun.checks.finding import Finding
from slurmrun.config.reader import suggest
from slurmrun.config.units import megabytes, slurm_size, slurm_time
from slurmrun.plan import Plan
from slurmrun.slurm import limits, sinfo

_UNANSWERED = "Slurm did not list its nodes and partitions, so the job was not checked against them"


def scheduler_findings(plan: Plan, facts: dict[str, str]) -> list[Finding]:
    found = _placement(plan, facts) if "nodes" in facts else [Finding("warning", "unanswered", _UNANSWERED)]
    if facts.get("refusal") and not any(each.level == "error" for each in found):
        found.append(Finding("error", "refused", f"Slurm would refuse the job: {' '.join(facts['refusal'].split())}"))
    return found


def _placement(plan: Plan, facts: dict[str, str]) -> list[Finding]:
    partitions, nodes = _parsed(facts["partitions"], facts["nodes"])
    named = plan.recipe.resources.partition
    wanted = named.split(",") if named else [name for name, each in partitions.items() if each.get("Default") == "YES"]
    if unknown := [name for name in wanted if name not in partitions]:
        found = [_error(plan, "partition", f"there is no partition {unknown[0]}; {suggest(unknown[0], partitions)}")]
    elif not wanted:
        found = [
            _error(plan, "partition", f"the cluster has no default partition; choose from {', '.join(partitions)}")
        ]
    else:
        # Of several partitions, one that takes the job is enough.
        per_partition = [
            list(_in_partition(plan, partitions[name], [node for node in nodes if node.partition == name], facts))
            for name in wanted
        ]
        found = min(per_partition, key=lambda findings: [each.level == "error" for each in findings].count(True))
    if not named and "submit_plugins" in facts:  # The site may choose the partition itself.
        found = [replace(each, level="warning") if each.level == "error" else each for each in found]
    return found


@lru_cache(1)  # The runs of a sweep share one answer, which on a large cluster has thousands of records.
def _parsed(partitions: str, nodes: str) -> tuple[dict[str, dict[str, str]], list[sinfo.PartitionNode]]:
    return limits.parse_partitions(partitions), sinfo.parse_nodes(nodes)


def _error(plan: Plan, key: str, message: str) -> Finding:
    return Finding("error", f"slurm-{key}", message, plan.resolved.where("resources", key))


def _in_partition(
    plan: Plan, settings: dict[str, str], nodes: list[sinfo.PartitionNode], facts: dict[str, str]
) -> Iterator[Finding]:
    name, asked, resources = settings["PartitionName"], plan.allocation, plan.recipe.resources
    if (state := settings.get("State", "UP")) != "UP":
        closed = _error(plan, "partition", f"partition {name} is {state}; choose another, or wait for the site")
        yield replace(closed, level="warning") if state == "DOWN" else closed
    qos = limits.parse_limits(facts.get("qos", ""), "QOS")
    accounts = limits.parse_limits(facts.get("associations", ""), "account")
    account = accounts.get(resources.account or "") or (next(iter(accounts.values())) if len(accounts) == 1 else None)
    own_qos = qos.get(resources.qos or (account.default_qos if account else "") or "normal")
    flags = own_qos.words if own_qos else []
    longest = limits.time_limit(settings.get("MaxTime", ""))
    if longest and asked.seconds is not None and not 0 < asked.seconds <= longest and "PartitionTimeLimit" not in flags:
        yield _too_long(plan, f"partition {name}", longest)
    most, least = settings.get("MaxNodes", ""), settings.get("MinNodes", "")
    if most.isdecimal() and asked.nodes > int(most) and "PartitionMaxNodes" not in flags:
        yield _error(plan, "nodes", f"partition {name} allows a job {most} nodes, not {asked.nodes}; use fewer")
    if least.isdecimal() and asked.nodes < int(least) and "PartitionMinNodes" not in flags:
        yield _error(plan, "nodes", f"partition {name} takes jobs of {least} nodes or more; choose another")
    yield from _access(plan, settings, accounts, account)
    if "limits" in facts.get("enforced", ""):
        strongest_first = [qos.get(settings.get("QoS", "")), own_qos][:: -1 if "OverPartQOS" in flags else 1]
        yield from _accounting_limits(plan, [each for each in (*strongest_first, account) if each])
    yield from _nodes(plan, name, nodes)


def _too_long(plan: Plan, owner: str, longest: int) -> Finding:
    message = f"{owner} allows {slurm_time(longest)}, so the job would never start; "
    return _error(
        plan, "time", f"{message}use --time {slurm_time(longest)}, and `time` in restart.when to continue after that"
    )


def _access(
    plan: Plan, settings: dict[str, str], accounts: dict[str, limits.Limit], account: limits.Limit | None
) -> Iterator[Finding]:
    resources, name = plan.recipe.resources, settings["PartitionName"]
    if resources.account and accounts and resources.account.lower() not in accounts:
        yield _error(
            plan, "account", f"you have no account {resources.account}; {suggest(resources.account, accounts)}"
        )
    elif resources.qos and account and resources.qos.lower() not in account.words:
        yield _error(
            plan, "qos", f"{account.owner} has no QOS {resources.qos}; {suggest(resources.qos, account.words)}"
        )
    for key, value, word in (("account", resources.account, "Accounts"), ("qos", resources.qos, "Qos")):
        allowed = settings.get(f"Allow{word}", "ALL").split(",")
        if value in settings.get(f"Deny{word}", "").split(",") or (value and not {"ALL", value} & set(allowed)):
            # Only accounting enforces this, and newer Slurm also accepts the sub-accounts of a listed account.
            refused = _error(plan, key, f"partition {name} does not list {value}; it takes {', '.join(allowed)}")
            yield refused if accounts and key == "qos" else replace(refused, level="warning")


def _accounting_limits(plan: Plan, strongest_first: list[limits.Limit]) -> Iterator[Finding]:
    asked = plan.allocation
    wall = next((each for each in strongest_first if each.seconds), None)
    if wall and wall.seconds and asked.seconds is not None and not 0 < asked.seconds <= wall.seconds:
        yield _too_long(plan, wall.owner, wall.seconds)
    for tres, count in (("node", asked.nodes), (f"gres/{asked.gres}", asked.nodes * asked.devices)):
        limit = next((each for each in strongest_first if tres in each.tres), None)
        if limit and count > limit.tres[tres]:
            message = f"{limit.owner} allows a job {tres}={limit.tres[tres]}, not {count}; use fewer, or another QOS"
            yield _error(plan, "nodes", message)


def _nodes(plan: Plan, name: str, nodes: list[sinfo.PartitionNode]) -> Iterator[Finding]:
    asked, resources = plan.allocation, plan.recipe.resources
    if not nodes:
        return
    cpus = int(asked.options.get("cpus-per-task") or 0)
    memory = megabytes(asked.options.get("mem") or "0")
    kind = f"{asked.gres}:{resources.device_type}" if resources.device_type and asked.devices else None
    offered = sorted({each for node in nodes for each in (*node.gres_types, *node.gres) if each != "(null)"})
    most_devices = max(node.gres.get(asked.gres, 0) for node in nodes)
    most_cpus, most_memory = max(node.cpus for node in nodes), max(node.megabytes for node in nodes)
    fitting = [
        node
        for node in nodes
        if node.gres.get(asked.gres, 0) >= asked.devices
        and node.cpus >= cpus
        and node.megabytes >= memory
        and (kind is None or kind in node.gres_types)
    ]
    problems = []
    if asked.devices and not most_devices:
        has = (
            f"it has {', '.join(offered)}; set `accelerator` or `gres` in the profile" if offered else "choose another"
        )
        problems.append(_error(plan, "devices", f"partition {name} has no {asked.gres}; {has}"))
    elif asked.devices > most_devices:
        problems.append(_error(plan, "devices", f"a node of {name} has {most_devices} {asked.gres} at most; use that"))
    elif kind and kind not in offered:
        problems.append(_error(plan, "device_type", f"partition {name} has no {kind}; it has {', '.join(offered)}"))
    if cpus > most_cpus:
        problems.append(_error(plan, "cpus", f"a node of {name} has {most_cpus} CPUs at most, not {cpus}; use that"))
    if memory > most_memory:
        problems.append(
            _error(plan, "memory", f"a node of {name} has {slurm_size(most_memory)} at most; 0 requests all of it")
        )
    if not problems and len(fitting) < asked.nodes:
        problems.append(
            _error(plan, "nodes", f"partition {name} has {len(fitting)} such nodes, not {asked.nodes}; use fewer")
        )
    yield from problems or _free_now(plan, name, fitting)


def _free_now(plan: Plan, name: str, nodes: list[sinfo.PartitionNode]) -> Iterator[Finding]:
    asked = plan.allocation
    usable = [
        (node, node.gres.get(asked.gres, 0) - node.gres_used.get(asked.gres, 0)) for node in nodes if node.takes_jobs
    ]
    ready = sum(node.is_idle or (not asked.exclusive and free >= asked.devices) for node, free in usable)
    free_devices = sum(free for _, free in usable)
    if ready >= asked.nodes or "reservation" in asked.options:
        return
    if asked.devices and free_devices >= asked.nodes * asked.devices:
        message = (
            f"{free_devices} devices of {name} are free, but in fragments: only {ready} of the {asked.nodes} nodes "
            "needed have enough. The job will wait, but might start now with more nodes and fewer devices per node"
        )
        yield Finding("warning", "fragments", message)
    else:
        yield Finding(
            "note", "busy", f"{ready} of the {asked.nodes} nodes needed are free in {name} now; the job will wait"
        )
