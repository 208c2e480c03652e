"""Makes torch.cuda and torch.npu answer as if each process had a device, and keeps every tensor on the CPU."""

import collections
import functools
import os
import sys
import types

import torch

from torch_npu.placeholders import Placeholder

NAME, MEMORY = "Ascend910B2", 64 * 2**30
FACTORIES = "tensor as_tensor empty zeros ones full arange linspace eye rand randn randint randperm"
COPIERS = "empty_like zeros_like ones_like full_like"
WITHOUT_EFFECT = "set_device synchronize empty_cache manual_seed_all _lazy_call _lazy_init reset_peak_memory_stats"
STREAMS = "Stream Event stream current_stream default_stream set_stream device"
# These libraries must see the machine as it is, or they would call the real CUDA.
TOLD_THE_TRUTH = ("torch.", "transformers", "accelerate", "peft")


class Done:
    """A stream, an event or a pending operation. On the CPU, all work has finished already."""

    def __init__(self, *args, **kwargs):
        pass

    def __getattr__(self, name):
        return Done

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


def constant(value):
    return lambda *args, **kwargs: value


def on_cpu(value):
    is_device = type(value) is int or (isinstance(value, str | torch.device) and str(value).startswith(("cuda", "npu")))
    return "cpu" if is_device else value


def creating_on_cpu(function):
    @functools.wraps(function)
    def create(*args, pin_memory=False, **kwargs):
        return function(*args, **{key: on_cpu(value) if key == "device" else value for key, value in kwargs.items()})

    return create


def moving_to_cpu(move):
    return lambda self, *args, **kwargs: creating_on_cpu(move)(self, *map(on_cpu, args), **kwargs)


def patch_tensors():
    for name in f"{FACTORIES} {COPIERS}".split():
        setattr(torch, name, creating_on_cpu(getattr(torch, name)))
    for owner in (torch.Tensor, torch.nn.Module):
        owner.to = moving_to_cpu(owner.to)
        owner.cuda = owner.npu = lambda self, *args, **kwargs: self
    torch.Tensor.pin_memory = lambda self: self
    torch.Tensor.record_stream = constant(None)
    torch.Tensor.is_cuda = torch.Tensor.is_npu = True
    real_type = torch.Tensor.type

    def device_type(tensor, *args, **kwargs):
        result = real_type(tensor, *args, **kwargs)
        return result.replace("torch.", "torch.cuda.") if isinstance(result, str) else result

    torch.Tensor.type = device_type


def install():
    patch_tensors()
    random_state = {
        "get_rng_state": lambda *args, **kwargs: torch.get_rng_state(),
        "set_rng_state": lambda state, *args, **kwargs: torch.set_rng_state(state),
    }
    vars(torch.cuda.random).update(random_state)
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = constant(None)
    vars(torch.cuda).update(
        **random_state,
        **{name: constant(None) for name in WITHOUT_EFFECT.split()},  # torch refuses one function under two names.
        **dict.fromkeys(STREAMS.split(), Done),
        **{f"{peak}memory_{kind}": constant(0) for peak in ("", "max_") for kind in ("allocated", "reserved")},
        **{
            f"{kind}Tensor": getattr(torch, f"{kind}Tensor")
            for kind in ("Float", "Double", "Long", "Int", "Bool", "Byte")
        },
        is_available=lambda: not sys._getframe(1).f_globals.get("__name__", "").startswith(TOLD_THE_TRUTH),
        device_count=lambda: int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        current_device=constant("cpu"),
        manual_seed=torch.default_generator.manual_seed,
        default_generators=collections.defaultdict(constant(torch.default_generator)),
        is_current_stream_capturing=constant(False),
        is_bf16_supported=constant(True),
        memory_stats=constant({}),
        mem_get_info=constant((MEMORY, MEMORY)),
        get_device_name=constant(NAME),
        get_device_capability=constant((8, 0)),
        get_device_properties=constant(types.SimpleNamespace(major=8, minor=0, name=NAME, total_memory=MEMORY)),
    )
    npu = torch.npu = sys.modules["torch.npu"] = sys.modules["torch_npu.npu"] = Placeholder("torch_npu.npu")
    vars(npu).update({name: value for name, value in vars(torch.cuda).items() if not name.startswith("__")})
    return npu
