"""Stands in for MindSpeed's trainers, under the real torchrun: loads, logs and saves as Megatron does."""

import os
import sys
import time
from pathlib import Path

import layout
import standin

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
SIZES = [standin.flag(f"--{kind}-model-parallel-size") for kind in ("tensor", "pipeline", "expert")]


def barrier(name):
    folder = standin.DESK / f"barrier-{standin.RUN}-{standin.ATTEMPT}-{name}"
    standin.write(folder / str(RANK))
    while len(os.listdir(folder)) < WORLD:
        time.sleep(0.05)


def load(root):
    is_release = (root / standin.TRACKER).read_text() == "release"
    iteration = "release" if is_release else standin.latest(root)
    for folder in layout.shards(root, iteration, *SIZES):
        (folder / "model_optim_rng.pt").stat()
    if RANK == 0:
        standin.say("megatron-loaded", root=root, step=iteration)
    return 0 if is_release or "--finetune" in sys.argv else iteration


def main(**seen):
    start = load(Path(standin.flag("--load")))
    if os.environ["LOCAL_RANK"] == "0":
        standin.record("train", start=start, world=WORLD, **seen)
    barrier("start")
    standin.misbehave("train")
    root, steps = Path(standin.flag("--save")), int(standin.flag("--train-iters"))
    # A stand-in's allocation lasts for one checkpoint.
    last = (
        min(steps, start + int(standin.flag("--save-interval"))) if standin.flag("--exit-duration-in-mins") else steps
    )
    for step in range(start + 1, last + 1):
        if RANK in (0, WORLD - 1):
            standin.pause()
        saves = RANK == 0 and (step % int(standin.flag("--save-interval")) == 0 or step == steps)
        for folder in layout.shards(root, step, *SIZES) if saves else ():
            standin.write(folder / "model_optim_rng.pt", str(step))
            standin.write(folder / "distrib_optim.pt")
        if standin.is_due("train", step):
            barrier("fault")
            standin.misbehave("train", step)
        if RANK == WORLD - 1:
            standin.say("megatron-step", step=step, steps=steps, norm=os.environ.get("STANDIN_GRAD_NORM", 4.655))
        if saves:
            standin.write(root / standin.TRACKER, str(step))
            standin.say("megatron-saved", step=step, root=root)
    if RANK == 0:
        standin.say("megatron-done")
