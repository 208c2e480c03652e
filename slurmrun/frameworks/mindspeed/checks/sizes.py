"""MindSpeed builds the network from its flags, so they must agree with the model's config.json."""

from slurmrun.checks.report import Report, set_by_user
from slurmrun.frameworks.mindspeed.checks.given import Flags
from slurmrun.frameworks.mindspeed.model_flags import CONSTANTS, SIZES, UNTIE
from slurmrun.models import Model


def check(report: Report, given: Flags, model: Model) -> None:
    recipe = report.plan.recipe
    if not model.from_config:
        if given.shape.assumed:
            message = f"the size flags are still those of {given.shape.assumed}; if {recipe.model} has another shape"
            fix = "set `architecture`, or num-layers, hidden-size and the like"
            report.add("warning", "model-sizes", f"{message}, {fix}", ("model",))
        return
    assumed = next(stage.values["assumed"] for stage in report.plan.stages if stage.name == "train")
    if model.family and assumed.get("model_type", model.family) != model.family:
        message = f"the flags and the converter are set for {assumed['model_type']}, and the model is {model.family}"
        fix = "use a recipe for it, or set its flags under args and its stages.convert.args.model-type-hf"
        report.add("error", "model-family", f"{message}: {fix}", ("model",))
    wrong = []
    for flag, key in CONSTANTS.items():
        if (constant := getattr(model, key)) and given.number(flag) not in (None, constant):
            wrong.append(f"{flag}={constant:.12g}")
    is_untied = UNTIE in given.args
    if model.tied == is_untied and (is_untied or not recipe.command):
        wrong.append(f"{UNTIE}={str(not model.tied).lower()}")
    for field, flag in SIZES.items():
        flagged, real = getattr(given.shape, field), getattr(model, field)
        padded = field == "vocabulary" and flagged > real and not assumed
        noop = field == "layers" and "noop-layers" in given.args
        missing = field in ("layers", "hidden", "heads", "experts") and not recipe.command
        if real and flagged != real and (flagged or missing) and not padded and not noop:
            wrong.append(f"{flag}={real}")
    if given.shape.experts and not model.experts:
        wrong.append("num-experts=false")
    if wrong:
        culprits = [flag for flag in SIZES.values() if set_by_user(report.plan, ("args", flag))]
        message = f"the flags disagree with the model's config.json: under args, set {' '.join(wrong)}"
        report.add("error", "model-sizes", message, ("model",), *culprits)
