"""Stands in for verl's trainer in the full-size recipes, which need vLLM and accelerators. It joins the real Ray."""

from pathlib import Path

import ray
import standin

STEPS = 50

config = standin.overrides()
root, model = Path(config["trainer.default_local_dir"]), config["actor_rollout_ref.model.path"]
ray.init(logging_level="ERROR")
nodes = sorted(node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"])
standin.record("train", config=config, nodes=nodes, resources=ray.cluster_resources())
for path in (model, config["data.train_files"], config["data.val_files"]):
    Path(path).stat()
standin.say("verl-plan", steps=STEPS)
for step in range(1, STEPS + 1):
    if step % config["trainer.save_freq"] == 0 or step == STEPS:
        # Only Megatron saves weights that can be exported without verl's merger.
        is_megatron = config.get("model_engine") == "megatron"
        standin.write_model(root / f"global_step_{step}/actor/model/huggingface", model, step if is_megatron else None)
        standin.write(root / standin.TRACKER, str(step))
    standin.say("verl-step", step=step)
