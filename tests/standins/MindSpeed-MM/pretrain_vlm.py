"""Stands in for MindSpeed-MM's trainer."""

import json
from pathlib import Path

import megatron_trainer
import standin

data = json.loads(Path(standin.flag("--mm-data")).read_text())
Path(data["dataset_param"]["basic_parameters"]["dataset"]).stat()
megatron_trainer.main(data=data)
