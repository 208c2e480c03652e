"""Reads rows of a Hugging Face model's tensors, without loading the model."""

import json
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy

Array = Any
# numpy has no bfloat16, which is the upper half of a float32.
TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
# Buffers that only some versions of transformers save.
OPTIONAL = re.compile(r"\.(inv_freq|position_ids|_extra_state)$")


class BadModelError(Exception):
    pass


@dataclass(frozen=True)
class Tensor:
    """A vector counts as one row. A stack of matrices counts as all their rows."""

    dtype: str
    shape: tuple[int, ...]
    read: Callable[[int, int], Array]  # the elements from the first index to the second, as float32

    @property
    def width(self) -> int:
        return self.shape[-1] if len(self.shape) in (2, 3) else math.prod(self.shape[1:] or self.shape)

    @property
    def height(self) -> int:
        return math.prod(self.shape) // max(self.width, 1)

    def rows(self, span: range) -> Array:
        return self.read(span.start * self.width, span.stop * self.width).reshape(len(span), self.width)


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise BadModelError(f"{folder}/config.json cannot be read: {error}") from None


def open_model(folder: Path) -> dict[str, Tensor]:
    """The tensors that transformers would load, by the names that published models give them."""
    for single, reader in (("model.safetensors", open_safetensors), ("pytorch_model.bin", open_pickle)):
        index = folder / f"{single}.index.json"
        if (folder / single).exists():
            tensors = reader(folder / single)
        elif index.exists():
            tensors = open_shards(index, reader)
        else:
            continue
        return {published_name(name): tensor for name, tensor in tensors.items() if not OPTIONAL.search(name)}
    raise BadModelError(f"{folder} has neither model.safetensors nor model.safetensors.index.json")


def published_name(name: str) -> str:
    """transformers 4.52 moved the parts of its vision models, and it loads both the old names and the new."""
    return re.sub(r"^model\.visual\.", "visual.", re.sub(r"^model\.language_model\.", "model.", name))


def open_shards(index: Path, reader: Callable[[Path], dict[str, Tensor]]) -> dict[str, Tensor]:
    shards: dict[str, dict[str, Tensor]] = {}
    tensors = {}
    for name, file in json.loads(index.read_text("utf-8"))["weight_map"].items():
        if file not in shards:
            if not (index.parent / file).exists():
                raise BadModelError(f"{name} is in the shard {index.parent / file}, which is missing")
            shards[file] = reader(index.parent / file)
        if name not in shards[file]:
            raise BadModelError(f"{name} is not in {index.parent / file}, where the index says it is")
        tensors[name] = shards[file][name]
    return tensors


def open_safetensors(path: Path) -> dict[str, Tensor]:
    """The safetensors library maps the file, and network storage then reads far more than the rows that we ask for."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            raise BadModelError(f"{path} is incomplete, or is not a safetensors file")
        header = json.loads(file.read(start - 8))
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        if start + end > size:
            raise BadModelError(f"{name} is incomplete: {path} has {size:,} of at least {start + end:,} bytes")
        read = partial(read_elements, path, start + begin, entry["dtype"])
        tensors[name] = Tensor(entry["dtype"], tuple(entry["shape"]), read)
    return tensors


def read_elements(path: Path, offset: int, dtype: str, first: int, stop: int) -> Array:
    stored = numpy.dtype(TYPES[dtype])
    with path.open("rb", buffering=0) as file:
        data = os.pread(file.fileno(), (stop - first) * stored.itemsize, offset + first * stored.itemsize)
    values = numpy.frombuffer(data, stored)
    return (values.astype("<u4") << 16).view("<f4") if dtype == "BF16" else values.astype("<f4")


def open_pickle(path: Path) -> dict[str, Tensor]:
    import torch

    def read(tensor: Any, first: int, stop: int) -> Array:
        return tensor.reshape(-1)[first:stop].float().numpy()

    names = {torch.bfloat16: "BF16", torch.float16: "F16", torch.float32: "F32", torch.float64: "F64"}
    loaded = torch.load(path, map_location="cpu", mmap=True, weights_only=True)
    return {name: Tensor(names.get(x.dtype, "other"), tuple(x.shape), partial(read, x)) for name, x in loaded.items()}


def round_to(dtype: str, values: Array) -> Array:
    """The values as they would be after a save in that type."""
    if dtype != "BF16":
        return values.astype(TYPES[dtype]).astype("<f4")
    bits = values.view("<u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("<f4")
