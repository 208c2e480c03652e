"""The checks that need no cluster."""

import json
from typing import Any

from slurmrun.checks import fit, general
from slurmrun.checks.finding import Finding, gravest_first
from slurmrun.checks.report import Report
from slurmrun.checks.trainer import checks_of, model_of
from slurmrun.plan import Plan


def read_config(text: str | bytes) -> dict[str, Any] | None:
    """A model's config.json, or None if the text is not one."""
    try:
        config = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError):
        return None
    return config if isinstance(config, dict) else None


def offline_findings(plan: Plan, config: dict[str, Any] | None = None) -> list[Finding]:
    """Every finding, errors first. `config` is the model's config.json, which overrides the recipe's `architecture`."""
    report = Report(plan)
    general.check(report)
    if trainer := checks_of(plan):
        model = model_of(plan, config)
        trainer.check(report, model)
        if "train" in plan.selected and (footprint := trainer.footprint(plan, model)):
            fit.check(report, model, footprint)
    return gravest_first(report.findings)
