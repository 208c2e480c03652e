"""Stands in for verl's trainer: joins the real Ray cluster, and logs and saves as verl 0.9 does."""

import sys
from pathlib import Path

import ray
import standin

STEPS = 50


def save(config, folder, step):
    world = config["trainer.nnodes"] * config["trainer.n_gpus_per_node"]
    actor = folder / "actor"
    if config.get("model_engine") == "megatron":
        standin.write_model(actor / "model/huggingface", step)
        for name in ("optimizer/dist_ckpt/.metadata", "extra/dist_ckpt/.metadata", "ckpt_contents.json"):
            standin.write(actor / name)
    else:
        standin.write_model(actor / "huggingface")
        standin.write(actor / "fsdp_config.json", f'{{"world_size": {world}}}')
        for rank in range(world):
            for part in ("model", "optim", "extra_state"):
                standin.write(actor / f"{part}_world_size_{world}_rank_{rank}.pt", str(step))
    standin.write(folder / "data.pt")


def log(step):
    values = {
        "actor/entropy": 0.31,
        "actor/pg_loss": f"np.float64({-0.01 / step:.6f})",
        "actor/grad_norm": "np.float64(0.21)",
        "actor/lr": "np.float64(1e-06)",
        "training/global_step": step,
        "critic/score/mean": round(step / (step + 10), 4),
        "timing_s/step": 128.9,
        "perf/throughput": 1000.0,
    }
    print(f"\x1b[36m(TaskRunnerV1 pid=4127)\x1b[0m step:{step}", *(f"{k}:{v}" for k, v in values.items()), sep=" - ")


def main():
    config = standin.overrides()
    root = Path(config["trainer.default_local_dir"])
    start = (config.get("trainer.resume_mode", "auto") == "auto" and standin.latest(root)) or 0
    if config.get("trainer.resume_mode") == "resume_path":
        Path(config["trainer.resume_from_path"], "actor").stat()
        start = int(config["trainer.resume_from_path"].rpartition("global_step_")[2])
    only_scores = config.get("trainer.val_only") and config.get("trainer.val_before_train", True)
    stage = "train" if not only_scores else "evaluate" if start else "evaluate-base"
    ray.init(logging_level="ERROR")
    nodes = sorted(node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"])
    standin.record(stage, config=config, start=start, nodes=nodes, resources=ray.cluster_resources())
    for key in ("actor_rollout_ref.model.path", "data.train_files", "data.val_files"):
        Path(config[key]).stat()
    standin.misbehave(stage)
    if only_scores:
        print(f"step:{start} - val-core/openai/gsm8k/acc/mean@1:np.float64({0.5 + start / 1000})")
        return
    steps, every = config.get("trainer.total_training_steps", STEPS), config.get("trainer.save_freq", -1)
    print(f"Total training steps: {steps}", file=sys.stderr)
    for step in range(start + 1, steps + 1):
        standin.pause()
        saves = every > 0 and (step % every == 0 or step == steps)
        if saves:
            save(config, root / f"global_step_{step}", step)
        standin.misbehave("train", step)
        if saves:
            standin.write(root / standin.TRACKER, str(step))
        log(step)


main()
