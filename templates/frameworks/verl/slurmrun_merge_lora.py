"""python3 -m slurmrun_merge_lora FOLDER: add FOLDER/lora_adapter to the weights in FOLDER.

verl's merger writes the base weights unchanged, and the adapter next to them.
"""

import shutil
import sys
from pathlib import Path

import peft
import transformers

folder = Path(sys.argv[1])
adapter, merged = folder / "lora_adapter", folder / "merged"
if not peft.LoraConfig.from_pretrained(str(adapter)).lora_alpha:
    sys.exit(f"lora_alpha is 0 in {adapter}, so the adapter has no effect. Is lora_train_meta.json missing?")
model_class = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
model = peft.PeftModel.from_pretrained(model_class.from_pretrained(folder, dtype="auto"), adapter, torch_device="cpu")
# Not into FOLDER itself, whose files the loaded tensors may still be mapped from.
model.merge_and_unload().save_pretrained(merged)
for path in folder.glob("model*.safetensors*"):
    path.unlink()
for path in merged.glob("model*.safetensors*"):
    path.rename(folder / path.name)
shutil.rmtree(merged)
