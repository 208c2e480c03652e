"""MindSpeed-MM's stages, for vision models. It has its own converter, and a JSON file describes its data."""

import json
from typing import Any

from slurmrun.config.resolve import Resolved
from slurmrun.frameworks.arguments import Variable, flags
from slurmrun.frameworks.launchers import TORCHRUN
from slurmrun.frameworks.megatron.steps import FORMAT
from slurmrun.frameworks.mindspeed.training import (
    RUNTIME,
    TRACKER,
    round_trip,
    saving_args,
    start_values,
    training_settings,
)
from slurmrun.frameworks.workload import Stage, Workload, stage_args, with_export_check

VARIANT = "mm"
DEFAULT_DIR = "/workspace/MindSpeed-MM"
# The layers of each pipeline stage, as the checkout's model JSON has them.
_LAYERS = {"qwen2.5-vl-32b": {"llm": [1, 9, 9, 9, 9, 9, 9, 9], "vit": [32, 0, 0, 0, 0, 0, 0, 0]}}


def workload(resolved: Resolved) -> Workload:
    recipe = resolved.recipe
    args = saving_args(resolved) | recipe.args
    base = args.pop("load", None)
    converts = base is None and recipe.model is not None
    template = args.get("mm-data") if recipe.dataset else None
    if template:
        args["mm-data"] = Variable("sr_mm_data")
    common = {"dir": recipe.framework_dir or DEFAULT_DIR}
    values = common | start_values(args, base, converts) | {"data_template": template}
    stages = [
        Stage(
            "train",
            "frameworks/mindspeed/mindspeed_mm",
            True,
            (recipe.command or "").strip() or None,
            flags(args),
            values,
        )
    ]
    if recipe.model:
        layers = _layers(resolved, args)
        both = {
            "cfg.hf_config.hf_dir": Variable("sr_model"),
            "cfg.parallel_config.tp_size": args.get("tensor-model-parallel-size", 1),
        }
        # From Hugging Face format, the converter takes one list for each virtual pipeline.
        nested = {key: _compact([sizes]) for key, sizes in layers.items()}
        convert = both | {"cfg.mm_dir": Variable("sr_shared_convert")} | stage_args(resolved, "convert") | nested
        export = both | {"cfg.mm_dir": Variable("sr_output", "/checkpoints"), "cfg.save_hf_dir": Variable("sr_export")}
        export |= {key: _compact(sizes) for key, sizes in layers.items()} | stage_args(resolved, "export")
        if converts:
            back = flags(export | {"cfg.mm_dir": Variable("sr_shared_convert")})
            stages[:0] = [
                Stage(
                    "convert", "frameworks/mindspeed/mindspeed_mm", False, None, flags(convert), common, ["sr_model"]
                ),
                *round_trip(resolved, "frameworks/mindspeed/mindspeed_mm", back, common, []),
            ]
        stages.append(
            with_export_check(
                resolved, Stage("export", "frameworks/mindspeed/mindspeed_mm", False, None, flags(export), common)
            )
        )
    return Workload(
        stages,
        TORCHRUN,
        runtime=[*RUNTIME, "frameworks/mindspeed/mm"],
        settings=training_settings(args),
        programs=["frameworks/mindspeed/mindspeed_mm_data"] if template else [],
        step_pattern=FORMAT.pattern,
        tracker=TRACKER,
        variant=VARIANT,
    )


def _layers(resolved: Resolved, args: dict[str, Any]) -> dict[str, list[int]]:
    """The converter's two lists, by the names of its options."""
    depth = str(args.get("pipeline-model-parallel-size", 1))
    layers = {}
    for part, default in _LAYERS[(resolved.recipe.architecture or "").lower()].items():
        key = f"cfg.parallel_config.{part}_pp_layers"
        sizes = stage_args(resolved, "convert").get(key, default)
        if isinstance(sizes, list) and len(sizes) == 1 and isinstance(sizes[0], list):
            sizes = sizes[0]
        if not isinstance(sizes, list) or not all(str(size).isdecimal() for size in sizes):
            raise resolved.error(("stages", "convert", "args", key), f"must be a list of layer counts, like {default}")
        if str(len(sizes)) != depth:
            raise resolved.error(
                ("args", "pipeline-model-parallel-size"),
                f"is {depth}, but the layers are split over {len(sizes)} pipeline stages; change "
                f"stages.convert.args.{key} with it, and pipeline_num_layers in the file that mm-model names",
            )
        layers[key] = [int(str(size)) for size in sizes]
    return layers


def _compact(sizes: list[Any]) -> str:
    return json.dumps(sizes, separators=(",", ":"))
