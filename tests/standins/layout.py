"""The folders of a Megatron checkpoint."""

from itertools import product
from pathlib import Path

import standin


def shards(root, iteration, tensor, pipeline, expert):
    tensor, pipeline, expert = (int(size or 1) for size in (tensor, pipeline, expert))
    for t, p, e in product(range(tensor), range(pipeline), range(expert)):
        name = f"mp_rank_{t:02}" + (f"_{p:03}" if pipeline > 1 else "") + (f"_{e:03}" if expert > 1 else "")
        yield root / (iteration if iteration == "release" else f"iter_{iteration:07}") / name


def loaded_step():
    """The step that the weights under --load are from. They must be in this process's layout."""
    root = Path(standin.flag("--load"))
    sizes = [standin.flag(f"--{kind}-model-parallel-size") for kind in ("tensor", "pipeline", "expert")]
    [step] = {(folder / "model_optim_rng.pt").read_text() for folder in shards(root, standin.latest(root), *sizes)}
    return int(step)
