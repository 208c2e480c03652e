"""MindSpeed's start-up checks, made before the queue."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from slurmrun.checks import flags
from slurmrun.checks.finding import Level
from slurmrun.checks.footprint import Footprint, activation_bytes
from slurmrun.checks.report import ALLOCATION, Report, certainty, either, multiples_near, set_by_user, sizes_that
from slurmrun.checks.trainer import model_in_recipe
from slurmrun.config.reader import KeyPath
from slurmrun.config.values import Number, plain_scalar
from slurmrun.frameworks.megatron import checks as megatron
from slurmrun.frameworks.megatron.checks import Layout
from slurmrun.frameworks.mindspeed import mm
from slurmrun.frameworks.mindspeed.model_flags import CONSTANTS, SIZES, UNTIE
from slurmrun.models import Model
from slurmrun.plan import Plan

_IMAGE = "swr.cn-south-1.myhuaweicloud.com/ascendhub/mindspeed-llm:26.0.0-910b-openeuler24.03-py3.11-aarch64"
_LAYOUT = {
    "tp": "tensor-model-parallel-size",
    "pp": "pipeline-model-parallel-size",
    "cp": "context-parallel-size",
    "ep": "expert-model-parallel-size",
    "etp": "expert-tensor-parallel-size",
}
_VIRTUAL = "num-layers-per-virtual-pipeline-stage"
_FSDP = ("use-torch-fsdp2", "use-custom-fsdp")
_COUNTS = (
    *_LAYOUT.values(),
    *SIZES.values(),
    *(_VIRTUAL, "micro-batch-size", "global-batch-size", "seq-length", "max-position-embeddings", "train-iters"),
    *("save-interval", "log-interval", "lora-r", "recompute-num-layers"),
)
_INTEGERS = ("seed", "eval-iters", "eval-interval", "lr-warmup-iters", "lr-decay-iters", "lora-alpha", "num-workers")
_NUMBERS = (
    *("lr", "min-lr", "weight-decay", "clip-grad", "adam-beta1", "adam-beta2", "adam-eps", "lr-warmup-fraction"),
    *("init-method-std", "norm-epsilon", "attention-dropout", "hidden-dropout", "moe-aux-loss-coeff"),
    "initial-loss-scale",
)
_SWITCHES = ("bf16", "fp16", "sequence-parallel", "use-flash-attn", "use-distributed-optimizer", "swiglu")
_CHOICES = {
    "lr-decay-style": ("constant", "linear", "cosine", "inverse-square-root", "WSD"),
    "recompute-granularity": ("full", "selective"),
    "recompute-method": ("uniform", "block"),
}
_PROGRAMS = {
    "train": "MindSpeed-LLM",
    "mm_train": "MindSpeed-MM",
    "preprocess": "preprocess_data.py",
    "convert": "convert_ckpt_v2.py",
    "evaluation": "evaluation.py",
    "inference": "inference.py",
}
_STAGES = {
    "data": "preprocess",
    "convert": "convert",
    "export": "convert",
    "evaluate": "evaluation",
    "infer": "inference",
}


class Flags:
    """The training flags, and the model's shape as they describe it."""

    def __init__(self, plan: Plan, model: Model) -> None:
        self.args = {key: value for key, value in plan.recipe.args.items() if value is not None and value is not False}
        self.multimodal = plan.workload.variant == mm.VARIANT
        given: dict[str, Any] = {field: size for field, flag in SIZES.items() if (size := self.count(flag))}
        if self.multimodal:  # Its sizes are in a file, not in flags.
            self.shape = model
        elif given:
            shape = replace(model_in_recipe(plan), **given)
            self.shape = replace(shape, parameters=shape.count_parameters(), assumed="")
        else:
            self.shape = model_in_recipe(plan)

    def number(self, flag: str) -> float | None:
        value = self.args.get(flag)
        value = plain_scalar(value) if isinstance(value, str) else value  # Any flag's value is text in the end.
        return value.value if isinstance(value, Number) else None

    def count(self, flag: str, default: int = 0) -> int:
        """0 where the value is no count."""
        value = self.number(flag) if flag in self.args else default
        return value if isinstance(value, int) and 0 < value < 2**40 else 0

    @property
    def layout(self) -> Layout | None:
        tp, pp, cp, ep = (self.count(_LAYOUT[field], 1) for field in ("tp", "pp", "cp", "ep"))
        return Layout(tp, pp, cp, ep, self.count(_LAYOUT["etp"])) if tp and pp and cp and ep else None

    @property
    def lora(self) -> bool:
        return "lora-target-modules" in self.args


def check(report: Report, model: Model) -> None:
    given = Flags(report.plan, model)
    _image(report, given)
    _names(report, given)
    _types(report, given)
    _values(report, given)
    if not given.multimodal:
        _model(report, given, model)
    if layout := given.layout:
        uneven = given.multimodal or "num-layer-list" in given.args
        replicas = megatron.check(report, given.shape, layout, _LAYOUT, even_stages=not uneven)
        _batch(report, given, replicas)
        _pipeline(report, given, layout)
        _parallel_needs(report, given, layout)


def footprint(plan: Plan, model: Model) -> Footprint | None:
    given = Flags(plan, model)
    shape, layout = model if model.from_config else given.shape, given.layout
    if not (layout and shape.parameters):
        return None
    held, optimized = megatron.parameters_per_device(
        shape, layout, plan.allocation.nodes * max(plan.allocation.devices, 1)
    )
    tokens = given.count("micro-batch-size") * given.count("seq-length") / layout.cp
    recomputed = given.args.get("recompute-granularity") == "full"
    activations = activation_bytes(shape, tokens, recomputed=recomputed, tp=layout.tp)
    mend = f"raise {_LAYOUT['tp']} or {_LAYOUT['pp']}, on more nodes if need be"
    if given.lora:
        saved = 0 if "lora-ckpt-filter" in given.args else 2 * shape.parameters
        return Footprint((0.5 if "qlora" in given.args else 2) * held, 0, 0, activations, saved, mend)
    optimizer = 12 * (optimized if "use-distributed-optimizer" in given.args else held)
    if given.args.keys() & {"swap-optimizer", "optimizer-cpu-offload", "virtual-optimizer"}:
        optimizer = 0
    return Footprint(2 * held, 4 * held, optimizer, activations, 14 * shape.parameters, f"{mend}, or use LoRA")


def _image(report: Report, given: Flags) -> None:
    recipe = report.plan.recipe
    if report.plan.container == "none" and not recipe.image and not recipe.framework_dir:
        message = "there is no image, so the nodes themselves must have MindSpeed's checkout under /workspace"
        mend = "set `image` (or the profile's `images`), or `framework_dir`"
        if not given.multimodal:
            mend += f". For a 910B on aarch64, Huawei publishes {_IMAGE}"
        report.add("warning", "no-image", f"{message}; {mend}")


def _names(report: Report, given: Flags) -> None:
    recipe = report.plan.recipe
    rows = (line.split("\t") for line in Path(__file__).with_name("flags.tsv").read_text().splitlines())
    known = {program: set(names.split()) for program, names in rows}
    release = ".".join((recipe.framework_version or "").lstrip("v").split(".")[:2])

    def check_flags(path: KeyPath, args: dict[str, Any], program: str, level: Level) -> None:
        parser = program if program in known else "train"  # Evaluation and inference use the trainer's parser.
        differing = known.get(f"{parser} differs in 26.0", set())
        releases = {"26.1": known[parser], "26.0": known[parser] ^ differing}
        names = releases.get(release, known[parser] | differing)
        is_known_release = release in ("", "26.1") or (release == "26.0" and not given.multimodal)
        flags.check_names(
            report, path, args, _PROGRAMS[program], sorted(names), level if is_known_release else "warning"
        )
        for key, value in args.items() if not release else ():
            if (name := key.removeprefix("--")) in differing and value is not None and value is not False:
                message = f"only MindSpeed-LLM {'26.1' if name in known[parser] else '26.0'} has --{name}"
                mend = "set framework_version to the one in the image"
                report.add("warning", "version-key", f"{message}: {mend}", (*path, key))

    check_flags(
        ("args",), recipe.args, "mm_train" if given.multimodal else "train", "warning" if recipe.command else "error"
    )
    for name, stage in recipe.stages.items():
        if name in _STAGES and not stage.command and not given.multimodal:
            check_flags(("stages", name, "args"), stage.args, _STAGES[name], "error")


def _types(report: Report, given: Flags) -> None:
    for flag, value in given.args.items():
        if flag in _COUNTS and not given.count(flag):
            wanted = "a whole number above 0"
        elif flag in _INTEGERS and not isinstance(given.number(flag), int):
            wanted = "a whole number"
        elif flag in _NUMBERS and ((number := given.number(flag)) is None or number < 0):
            wanted = "a number, 0 or more"
        elif flag in _SWITCHES and value is not True:
            wanted = "true or false"
        elif flag in _CHOICES and value not in _CHOICES[flag]:
            wanted = either(_CHOICES[flag])
        else:
            continue
        report.add("error", "value", f"{flag} cannot be {value}: use {wanted}", flag)


def _values(report: Report, given: Flags) -> None:
    args = given.args
    length, positions = given.count("seq-length"), given.count("max-position-embeddings")
    if length > positions > 0:
        message = f"seq-length {length} exceeds max-position-embeddings {positions}: raise that to {length}"
        report.add("error", "positions", message, "seq-length", "max-position-embeddings")
    rate, least = given.number("lr"), given.number("min-lr")
    if rate is not None and least is not None and least > rate >= 0:
        message = f"min-lr {args['min-lr']} exceeds lr {args['lr']}: lower min-lr, say to {rate / 10:g}"
        report.add("error", "min-lr", message, "min-lr", "lr")
    if report.plan.recipe.args.get("save-interval", True) in (None, False):
        message = "checkpoints are saved, which needs save-interval: remove this, and set checkpoints.every"
        report.add("error", "save-interval", message, "save-interval")
    if "fp16" in args and "bf16" in args:
        report.add("error", "precision", "fp16 and bf16 exclude each other: set one to false", "fp16", "bf16")
    if "lr-warmup-fraction" in args and given.count("lr-warmup-iters"):
        message = "lr-warmup-iters and lr-warmup-fraction exclude each other: set one to false"
        report.add("error", "warmup", message, "lr-warmup-iters", "lr-warmup-fraction")
    if "lora-r" in args and not given.lora:
        message = "lora-r alone does not turn LoRA on: add lora-target-modules, such as [linear_qkv, linear_proj]"
        report.add("warning", "lora-modules", message, "lora-r")
    if given.lora and args.get("recompute-granularity") == "full" and args.get("recompute-method") == "uniform":
        message = "in v26.0.0 and v26.1.0, uniform recomputation gives LoRA no gradient, so nothing is trained"
        mend = "set recompute-method=block, and recompute-num-layers to the layers of one pipeline stage"
        report.add("error", "lora-recompute", f"{message}: {mend}", "recompute-method", "lora-target-modules")
    if given.lora and given.shape.experts:
        dispatcher = "moe-token-dispatcher-type"
        if args.get(dispatcher) != "alltoall_seq":
            message = f"LoRA on a model with experts needs one dispatcher: set {dispatcher}=alltoall_seq"
            report.add(certainty(given.shape), "lora-moe", message, dispatcher, "lora-target-modules")
        if "moe-tp-extend-ep" in args:
            report.add("error", "lora-moe", "LoRA does not work with moe-tp-extend-ep: remove it", "moe-tp-extend-ep")


def _model(report: Report, given: Flags, model: Model) -> None:
    """The flags build the network, whatever the weights are."""
    recipe = report.plan.recipe
    if not model.from_config:
        if given.shape.assumed:
            message = f"the size flags are still those of {given.shape.assumed}; if {recipe.model} has another shape"
            mend = "set `architecture`, or num-layers, hidden-size and the like"
            report.add("warning", "model-sizes", f"{message}, {mend}", ("model",))
        return
    assumed = next(stage.values["assumed"] for stage in report.plan.stages if stage.name == "train")
    if model.family and assumed.get("model_type", model.family) != model.family:
        message = f"the flags and the converter are set for {assumed['model_type']}, and the model is {model.family}"
        mend = "use a recipe for it, or set its flags under args and its stages.convert.args.model-type-hf"
        report.add("error", "model-family", f"{message}: {mend}", ("model",))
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
        blamed = [flag for flag in SIZES.values() if set_by_user(report.plan, ("args", flag))]
        message = f"the flags disagree with the model's config.json: under args, set {' '.join(wrong)}"
        report.add("error", "model-sizes", message, ("model",), *blamed)


def _batch(report: Report, given: Flags, replicas: int) -> None:
    batch, micro = given.count("global-batch-size"), given.count("micro-batch-size")
    if batch and micro and replicas and batch % (micro * replicas):
        sizes = either(f"global-batch-size={size}" for size in multiples_near(batch, micro * replicas))
        message = f"global batch {batch} is no multiple of micro batch {micro} x {replicas} data-parallel copies"
        report.add("error", "batch", f"{message}: set {sizes}", "global-batch-size", "micro-batch-size", *ALLOCATION)


def _pipeline(report: Report, given: Flags, layout: Layout) -> None:
    layers = given.shape.layers
    if "num-layer-list" in given.args:
        listed = str(given.args["num-layer-list"])
        stages = [int(word) for word in listed.split(",")] if re.fullmatch(r"\d{1,9}(, ?\d{1,9})*", listed) else []
        if len(stages) != layout.pp or (layers and sum(stages) != layers):
            even = [layers // layout.pp + (stage < layers % layout.pp) for stage in range(min(layout.pp, 64))]
            message = f"num-layer-list needs {layout.pp} numbers with commas between, one for each pipeline stage"
            if layers:
                message += f", that add up to {layers} layers: use {','.join(map(str, even))}"
            report.add(certainty(given.shape), "layer-list", message, "num-layer-list", _LAYOUT["pp"])
    if chunk := given.count(_VIRTUAL):
        each = layers // layout.pp
        if layout.pp == 1:
            message = f"a virtual pipeline needs PP above 1: raise {_LAYOUT['pp']}, or remove {_VIRTUAL}"
            report.add("error", "virtual-pipeline", message, _VIRTUAL, _LAYOUT["pp"])
        elif each % chunk and layers % layout.pp == 0:
            message = f"virtual stages of {chunk} layers do not divide the {each} layers of a pipeline stage"
            mend = sizes_that(lambda size: each % size == 0, each - 1)
            report.add(certainty(given.shape), "virtual-pipeline", f"{message}: use {mend}", _VIRTUAL)


def _parallel_needs(report: Report, given: Flags, layout: Layout) -> None:
    args, shape = given.args, given.shape
    if shape.experts and layout.tp > 1 and "sequence-parallel" not in args:
        message = f"experts under TP {layout.tp} need sequence parallelism{shape.caveat}: set sequence-parallel=true"
        report.add(certainty(shape), "sequence-parallel", message, "sequence-parallel", _LAYOUT["tp"])
    if layout.ep > 1 and "fp16" in args:
        report.add("error", "ep-fp16", f"EP {layout.ep} does not work in fp16: use bf16", "fp16", _LAYOUT["ep"])
    length = given.count("seq-length")
    if layout.cp > 1 and length % (2 * layout.cp):
        message = f"seq-length {length} is no multiple of 2 x CP {layout.cp}"
        mend = either(multiples_near(length, 2 * layout.cp))
        report.add("error", "cp-length", f"{message}: use {mend}", "seq-length", _LAYOUT["cp"])
    name, plan = "CUDA_DEVICE_MAX_CONNECTIONS", report.plan
    value = (plan.env | next(stage.env for stage in plan.stages if stage.name == "train")).get(name)
    if args.keys() & _FSDP:
        if value == "1":
            report.add("error", "connections", f"FSDP does not work with {name}=1: set it to 8", ("env", name), *_FSDP)
    elif max(layout.tp, layout.cp) > 1 and value != "1":
        # `setup` is shell code, and may export it.
        level: Level = "warning" if any(name in line or "source" in line for line in plan.recipe.setup) else "error"
        report.add(level, "connections", f"TP or CP above 1 needs {name}=1, on NPUs too: set it", ("env", name))
