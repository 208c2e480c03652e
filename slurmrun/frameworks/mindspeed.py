"""MindSpeed-LLM: tokenized data, weights converted to the training layout, torchrun, and the way back."""

from typing import Any

from slurmrun import quoting
from slurmrun.errors import InputError
from slurmrun.frameworks import mindspeed_mm, mindspeed_serving
from slurmrun.frameworks.arguments import Variable, flags
from slurmrun.frameworks.base import Stage, Workload, refuse_args, stage_args
from slurmrun.frameworks.megatron import STEP_PATTERN, TRACKER, saving_args, start_values
from slurmrun.frameworks.own import refuse_interpreter
from slurmrun.spec.catalog import architecture
from slurmrun.spec.resolve import Resolved
from slurmrun.spec.schema import Architecture

DEFAULT_DIR = "/workspace/MindSpeed-LLM"
_FIRST_START = "this is passed on the first start only, since it would undo a resume; remove it"
_UNRESUMABLE = "a checkpoint saved with this cannot be resumed; remove it"
_MANAGED = {
    "save": "checkpoints go to checkpoints/ under `output`; set that",
    "finetune": _FIRST_START,
    "no-load-optim": _FIRST_START,
    "no-load-rng": _FIRST_START,
    "no-save-optim": _UNRESUMABLE,
    "no-save-rng": _UNRESUMABLE,
    "lora-ckpt-filter": _UNRESUMABLE,
    "enable-hf2mg-convert": "the convert stage does this, once; remove it",
}


def workload(resolved: Resolved) -> Workload:
    recipe = resolved.recipe
    if resolved.accelerator != "ascend":
        raise InputError(
            f"MindSpeed-LLM imports torch_npu, so it runs on Ascend NPUs only, and not on {resolved.accelerator}. "
            "For NVIDIA GPUs, use a verl recipe (see `slurmrun recipes`)"
        )
    refuse_args(resolved, _MANAGED)
    refuse_interpreter(resolved)
    shape = _shape(resolved)
    if shape and shape.vision_heads:
        return mindspeed_mm.workload(resolved)
    args = _derived_args(resolved, shape) | recipe.args
    base = args.pop("load", None)
    converts = base is None and recipe.model is not None
    prepares = isinstance(args.get("data-path"), Variable)
    common = {"dir": recipe.framework_dir or DEFAULT_DIR}
    stages = []
    if prepares:
        stages.append(_stage(resolved, "data", _data_args(args), common, ["sr_dataset", "sr_model"]))
    if converts:
        stages.append(_stage(resolved, "convert", _convert_args(args, shape), common, ["sr_model"]))
    values = common | start_values(args, base, converts) | {"prepares": prepares}
    command = recipe.command.strip() if recipe.command else None
    train = Stage("train", "mindspeed", True, command, flags(args), values)
    inputs = []
    if recipe.model:
        evaluation = mindspeed_serving.evaluation_args(resolved, args)
        inputs = evaluation["task-data-path"]
        merges = {"merges": bool(args.get("lora-target-modules"))}
        stages += [
            _serving("evaluate-base", "base", evaluation, shape, common),
            train,
            _stage(resolved, "export", _export_args(args, shape), values | merges, []),
            _serving("evaluate", "trained", evaluation, shape, common),
            _serving("infer", "trained", mindspeed_serving.inference_args(resolved, args), shape, common),
        ]
    else:
        stages.append(train)
    return Workload(
        stages,
        runtime=["torchrun", "models", "mindspeed"],
        # With a chat template, the examples are read from a folder beside the questions.
        inputs=[path.removesuffix("/test") or path for path in inputs],
        step_pattern=STEP_PATTERN,
        tracker=TRACKER,
    )


def _stage(resolved: Resolved, name: str, args: dict[str, Any], values: dict[str, Any], inputs: list[str]) -> Stage:
    arguments = flags(args | stage_args(resolved, name))
    runtime = ["mindspeed_data"] if name == "data" else []
    return Stage(name, "mindspeed", arguments=arguments, values=values, shared_inputs=inputs, runtime=runtime)


def _serving(
    name: str, subject: str, args: dict[str, Any], shape: Architecture | None, common: dict[str, str]
) -> Stage:
    source = Variable("sr_model") if subject == "base" else Variable("sr_output", "/model")
    convert = _convert_args(args, shape) | {"load-dir": source, "save-dir": Variable("sr_weights")}
    data = mindspeed_serving.words(args.get("task-data-path", []))
    values = {"subject": subject, "convert": flags(convert), "tasks": mindspeed_serving.words(args["task"])}
    arguments = flags(args | {"task-data-path": None})
    if data:
        arguments.append(" ".join(["--task-data-path", *map(quoting.bash_path, data)]))
    switch = name.removesuffix("-base")
    return Stage(
        name,
        "mindspeed_serving",
        arguments=arguments,
        values=common | values | {"data": data},
        runtime=["mindspeed_serving", "scores"],
        switch=switch,
    )


def _shape(resolved: Resolved) -> Architecture | None:
    try:
        return architecture(resolved.recipe.architecture) if resolved.recipe.architecture else None
    except InputError as error:
        raise resolved.error(("architecture",), str(error)) from None


def _derived_args(resolved: Resolved, shape: Architecture | None) -> dict[str, Any]:
    recipe = resolved.recipe
    args = saving_args(resolved)
    if recipe.dataset:
        args["data-path"] = Variable("sr_shared_data", "/data")
    if recipe.model:
        args["tokenizer-name-or-path"] = Variable("sr_model")
    if shape:
        args |= {
            "num-layers": shape.num_hidden_layers,
            "hidden-size": shape.hidden_size,
            "ffn-hidden-size": shape.intermediate_size,
            "num-attention-heads": shape.num_attention_heads,
            "num-query-groups": shape.num_key_value_heads,
            "kv-channels": shape.head_dim,
            "padded-vocab-size": shape.vocab_size,
            "num-experts": shape.num_experts or None,
            "moe-router-topk": shape.num_experts_per_tok or None,
            "moe-ffn-hidden-size": shape.moe_intermediate_size or None,
        }
    return args


def _data_args(train: dict[str, Any]) -> dict[str, Any]:
    return {
        "input": Variable("sr_raw_data"),
        "output-prefix": Variable("sr_shared_data", "/data"),
        "cache-dir": Variable("sr_shared_data", "/scratch"),
        "tokenizer-type": "PretrainedFromHF",
        "tokenizer-name-or-path": train.get("tokenizer-name-or-path"),
        "handler-name": "AlpacaStyleInstructionHandler",
        "prompt-type": train.get("prompt-type"),
        "enable-thinking": "true",
        "seq-length": train.get("seq-length"),
        "workers": 4,
        "log-interval": 1000,
    }


def _model_type(train: dict[str, Any], shape: Architecture | None) -> dict[str, Any]:
    family = shape.model_type.replace("_", "-") if shape else "qwen3-moe" if train.get("num-experts") else "qwen3"
    return {"model-type-hf": family, "moe-grouped-gemm": train.get("moe-grouped-gemm")}


def _convert_args(train: dict[str, Any], shape: Architecture | None) -> dict[str, Any]:
    # A checkpoint loads only in the layout that it was cut for.
    layout = ("expert-tensor-parallel-size", "num-layer-list", "num-layers-per-virtual-pipeline-stage", "noop-layers")
    return {
        "load-model-type": "hf",
        "save-model-type": "mg",
        "load-dir": Variable("sr_model"),
        "save-dir": Variable("sr_shared_convert"),
        "target-tensor-parallel-size": train.get("tensor-model-parallel-size", 1),
        "target-pipeline-parallel-size": train.get("pipeline-model-parallel-size", 1),
        "target-expert-parallel-size": train.get("expert-model-parallel-size"),
        **{key: train.get(key) for key in layout},
        **_model_type(train, shape),
    }


def _export_args(train: dict[str, Any], shape: Architecture | None) -> dict[str, Any]:
    saved = Variable("sr_output", "/checkpoints")
    source: dict[str, Any] = {"load-dir": saved}
    if train.get("lora-target-modules"):
        source = {"load-dir": Variable("sr_base"), "lora-load": saved}
        source |= {key: train.get(key) for key in ("lora-r", "lora-alpha", "lora-target-modules")}
    return {
        "load-model-type": "mg",
        "save-model-type": "hf",
        **source,
        "save-dir": Variable("sr_export"),
        "hf-cfg-dir": Variable("sr_model"),
        **_model_type(train, shape),
    }
