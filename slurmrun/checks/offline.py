"""What can be known to be wrong without the cluster."""

from typing import Any

from slurmrun.checks import general
from slurmrun.checks.finding import Finding
from slurmrun.checks.report import Report
from slurmrun.plan import Plan

_ORDER = ("error", "warning", "note")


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
    return sorted(report.findings, key=lambda finding: _ORDER.index(finding.level))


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
