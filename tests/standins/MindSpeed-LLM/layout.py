"""The folders of a Megatron checkpoint."""

from itertools import product


def shards(root, iteration, tensor, pipeline, expert):
    tensor, pipeline, expert = (int(size or 1) for size in (tensor, pipeline, expert))
    for t, p, e in product(range(tensor), range(pipeline), range(expert)):
        name = f"mp_rank_{t:02}" + (f"_{p:03}" if pipeline > 1 else "") + (f"_{e:03}" if expert > 1 else "")
        yield root / f"iter_{iteration:07}" / name
