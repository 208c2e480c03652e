"""Stands in for verl's SFT trainer, under the real torchrun. Its checkpoints have no actor folder."""

import os
from pathlib import Path

import standin

STEPS = 250


def main():
    config, world = standin.overrides(), int(os.environ["WORLD_SIZE"])
    root = Path(config["trainer.default_local_dir"])
    start = standin.latest(root) or 0
    standin.record("train", config=config, start=start, world=world)
    for key in ("model.path", "data.train_files"):
        Path(config[key]).stat()
    for step in range(start + 1, STEPS + 1):
        standin.misbehave("train", step)
        print(f"step:{step} - train/loss:{1 + 1 / step:.4f} - train/grad_norm:0.5 - train/lr:1e-05")
        if step % config["trainer.save_freq"] == 0 or step == STEPS:
            standin.write_model(root / f"global_step_{step}/huggingface")
            for rank in range(world):
                standin.write(root / f"global_step_{step}/model_world_size_{world}_rank_{rank}.pt", str(step))
            standin.write(root / standin.TRACKER, str(step))


if os.environ["RANK"] == "0":
    main()
