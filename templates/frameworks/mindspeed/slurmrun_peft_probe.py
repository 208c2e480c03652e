"""python3 -m slurmrun_peft_probe: fail if this peft would freeze the adapters that MindSpeed-LLM gives to experts.

Those are plain parameters with "lora_" in their names, which newer versions of peft treat as base weights.
"""

import sys
from typing import Any

import peft
import torch

layer: Any = torch.nn.ModuleDict({"linear": torch.nn.Linear(1, 1)})
layer.weight1_lora_a = torch.nn.Parameter(torch.zeros(1))
peft.get_peft_model(layer, peft.LoraConfig(target_modules=["linear"]))
if not layer.weight1_lora_a.requires_grad:
    sys.exit(f"peft {peft.__version__} freezes the LoRA weights of the experts")
