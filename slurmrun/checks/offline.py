"""What can be known to be wrong without the cluster."""

import json
from typing import Any

from slurmrun.checks import general
from slurmrun.checks.finding import Finding, gravest_first
from slurmrun.checks.report import Report
from slurmrun.plan import Plan


def read_config(text: str | bytes) -> dict[str, Any] | None:
    """A model's config.json, or None if the text is not one."""
    try:
        config = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError):
        return None
    return config if isinstance(config, dict) else None


def offline_findings(plan: Plan, config: dict[str, Any] | None = None) -> list[Finding]:
    """Every finding, errors first. `config` is the model's config.json, which beats the recipe's `architecture`."""
    report = Report(plan)
    general.check(report)
    # Each module loads only for the jobs that it concerns: a check must cost little more than a render.
    if plan.accelerator == "ascend":
        from slurmrun.checks import ascend

        ascend.check(report)
    if plan.recipe.framework in ("verl", "mindspeed-llm"):
        _check_trainer(report, config)
    return gravest_first(report.findings)


def _check_trainer(report: Report, config: dict[str, Any] | None) -> None:
    from slurmrun.checks import fit
    from slurmrun.checks.shape import model_shape

    plan = report.plan
    shape = model_shape(plan, config)
    if plan.recipe.framework == "verl":
        from slurmrun.checks import verl

        verl.check(report, shape)
    else:
        from slurmrun.checks import mindspeed

        mindspeed.check(report, shape)
    if "train" in plan.selected:
        fit.check(report, shape)
