"""python3 - TEMPLATE OUT MODEL DATASET CACHE: copy MindSpeed-MM's data JSON, with this run's paths in it."""

import json
import sys
from pathlib import Path


def annotations(dataset: Path) -> Path:
    for pattern in ("train.json", "mllm_format_*.json", "*.json"):
        if len(found := list(dataset.glob(pattern))) == 1:
            return found[0]
    sys.exit(f"the dataset {dataset} must be a folder with the pictures, and their conversations in train.json")


template, out, model, dataset, cache = sys.argv[1:]
try:
    config = json.loads(Path(template).read_text("utf-8"))
    if model:
        config["dataset_param"]["preprocess_parameters"]["model_name_or_path"] = model
    paths = {"dataset_dir": dataset, "dataset": str(annotations(Path(dataset))), "cache_dir": cache}
    config["dataset_param"]["basic_parameters"].update(paths)
except (OSError, ValueError, KeyError, TypeError) as error:
    sys.exit(f"cannot use {template} as MindSpeed-MM's data JSON: {type(error).__name__}: {error}")
Path(cache).mkdir(parents=True, exist_ok=True)
Path(out).write_text(json.dumps(config, indent=2))
