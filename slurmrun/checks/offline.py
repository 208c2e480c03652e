"""What can be known to be wrong without the cluster."""

from typing import Any

from slurmrun.checks.finding import Finding
from slurmrun.plan import Plan


def offline_findings(plan: Plan, config: dict[str, Any] | None = None) -> list[Finding]:
    return []
