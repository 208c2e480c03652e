"""Stands in for `python -m verl.model_merger merge`."""

from pathlib import Path

import standin

standin.record("export")
actor, target = Path(standin.flag("--local_dir")), Path(standin.flag("--target_dir"))
shard = next(actor.glob("model_world_size_*_rank_0.pt"))
standin.write_model(target)
standin.misbehave("export")
standin.write_model(target, shard.read_text())
