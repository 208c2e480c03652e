from typing import Any

from slurmrun.plan import Plan


def checkpoint_bytes(plan: Plan, config: dict[str, Any] | None = None) -> int | None:
    return None
