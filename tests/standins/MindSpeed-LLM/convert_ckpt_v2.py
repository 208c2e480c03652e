"""Stands in for MindSpeed-LLM's converter, in both directions. A Megatron shard holds the number of its step."""

from pathlib import Path

import layout
import standin
from safetensors import safe_open

source, target = Path(standin.flag("--load-dir")), Path(standin.flag("--save-dir"))
if standin.flag("--load-model-type") == "hf":
    standin.record("convert")
    standin.write(target / standin.TRACKER, "1")  # before the weights, as the real one does
    standin.misbehave("convert")
    sizes = [standin.flag(f"--target-{kind}-parallel-size") for kind in ("tensor", "pipeline", "expert")]
    for folder in layout.shards(target, 1, *sizes):
        standin.write(folder / "model_optim_rng.pt", safe_open(source / "model.safetensors", "np").metadata()["step"])
else:
    stage = "round-trip" if target.name == "round-trip" else "export"
    standin.record(stage)
    (source / standin.TRACKER).stat()
    source = Path(standin.flag("--lora-load") or source)
    shard = next(source.glob(f"iter_{standin.latest(source):07}/*/model_optim_rng.pt"))
    standin.write_model(target, standin.flag("--hf-cfg-dir"))
    standin.misbehave(stage)
    standin.write_model(target, standin.flag("--hf-cfg-dir"), shard.read_text())
