"""The time that the export check takes on two models of Qwen3-32B's shape, read from disk.

Two such models would fill 131 GB, so the files are sparse: only the rows that the check reads are written.
"""

import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.command import Command, Failure
from slurmrun.home import RECIPES, TEMPLATES

MODULES = TEMPLATES / "frameworks/common"
BYTES_PER_VALUE = 2

Shapes = dict[str, tuple[int, ...]]


def tensor_shapes() -> Shapes:
    config = json.loads((RECIPES / "models/qwen3-32b.json").read_bytes())
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer: Shapes = {
        "self_attn.q_proj": (queries, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.down_proj": (hidden, inner),
        **dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), (keys, hidden)),
        **dict.fromkeys(("self_attn.q_norm", "self_attn.k_norm"), (head,)),
        **dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (inner, hidden)),
        **dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (hidden,)),
    }
    shapes: Shapes = {"model.norm.weight": (hidden,)}
    shapes |= dict.fromkeys(("model.embed_tokens.weight", "lm_head.weight"), (config["vocab_size"], hidden))
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}.weight": shape for name, shape in layer.items()}
    return shapes


def write_empty_model(folder: Path, shapes: Shapes) -> dict[str, int]:
    """Returns each tensor's offset in the file."""
    header, starts, end = {}, {}, 0
    for name, shape in shapes.items():
        starts[name], end = end, end + math.prod(shape) * BYTES_PER_VALUE
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [starts[name], end]}
    text = json.dumps(header).encode()
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    return {name: 8 + len(text) + start for name, start in starts.items()}


def write_models(base: Path, export: Path) -> list[tuple[int, int]]:
    """Returns the offset and length of each piece in the check's sample."""
    sys.path.append(str(MODULES))
    import numpy
    from slurmrun_check_export import GLANCE, choose_sampling
    from slurmrun_weights import open_model

    offsets, _ = (write_empty_model(folder, tensor_shapes()) for folder in (base, export))
    model, rng, sample = open_model(base), numpy.random.default_rng(0), []
    sampling = choose_sampling(model)
    with (base / "model.safetensors").open("r+b") as old, (export / "model.safetensors").open("r+b") as new:
        for name, tensor in model.items():
            sampled = sampling.spans(name, tensor)
            for span in sampled + GLANCE.spans(name, tensor):
                offset, count = offsets[name] + span.start * tensor.width * BYTES_PER_VALUE, len(span) * tensor.width
                weights, update = rng.standard_normal((2, count), "float32") * 0.02
                for file, values in ((old, weights), (new, weights + update * 0.05)):
                    os.pwrite(file.fileno(), (values.view("<u4") >> 16).astype("<u2").tobytes(), offset)
                if span in sampled:
                    sample.append((offset, count * BYTES_PER_VALUE))
    return sample


def drop_from_page_cache(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory.
        base, export = Path(folder, "base"), Path(folder, "export")
        sample, files = write_models(base, export), [each / "model.safetensors" for each in (base, export)]
        print(f"two models of {files[0].stat().st_size / 1e9:.1f} GB")

        drop_from_page_cache(files)
        began, count = time.perf_counter(), 0
        for path in files:
            with path.open("rb") as file:
                count += sum(len(os.pread(file.fileno(), length, offset)) for offset, length in sample)
        print(f"floor: {time.perf_counter() - began:.1f} s to read {count / 1e9:.1f} GB in {2 * len(sample):,} pieces")

        drop_from_page_cache(files)
        done = Command([sys.executable, "-m", "slurmrun_check_export", export, "--base", base], MODULES).run()
        if not done.stdout.startswith("{0} of {0} tensors differ".format(len(tensor_shapes()))):
            raise Failure(f"the check did not see every tensor's change: {done.stdout}")
        print(f"the check: {done.seconds:.1f} s, in {done.peak_bytes / 1e6:.0f} MB of memory")
