"""The fused NPU kernels that the built-in recipes use, in plain torch. Any other raises when it is called."""

import importlib
import itertools
import sys

import torch
import torch.utils.cpp_extension
from torch.nn import functional

from torch_npu import collectives


def find(name):
    def missing(*args, **kwargs):
        raise NotImplementedError(f"the stand-in for torch_npu has no {name}")

    return globals().get(name, missing)


def npu_rms_norm(x, weight, epsilon=1e-6):
    scale = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + epsilon)
    return (x.float() * scale).to(x.dtype) * weight, scale


def npu_swiglu(x, dim=-1):
    gate, up = x.chunk(2, dim)
    return functional.silu(gate) * up


def npu_rotary_mul(x, cos, sin, *args, **kwargs):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def npu_fusion_attention(query, key, value, heads, layout, pse=None, padding_mask=None, atten_mask=None, **options):
    assert layout == "SBH", f"the stand-in for torch_npu has no attention in the layout {layout}"
    head_size = query.shape[-1] // heads
    inputs = (x.unflatten(-1, (-1, head_size)).permute(1, 2, 0, 3).float() for x in (query, key, value))
    output = functional.scaled_dot_product_attention(
        *inputs, is_causal=atten_mask is not None, scale=options.get("scale", 1.0), enable_gqa=True
    )
    return output.permute(2, 0, 1, 3).reshape(query.shape).to(query.dtype), *[None] * 6


def npu_grouped_matmul(x, weight, bias=None, group_list=None, split_item=3, group_type=0, group_list_type=0, **_):
    sizes = torch.as_tensor(group_list).tolist()
    if group_list_type == 0:  # The list holds the groups' ends.
        sizes = [end - start for start, end in itertools.pairwise([0, *sizes])]
    if group_type == 2:  # The groups split the inner dimension.
        return [torch.stack([a @ b for a, b in zip(x[0].split(sizes, 1), weight[0].split(sizes), strict=True)])]
    return [torch.cat([a @ b for a, b in zip(x[0].split(sizes), weight[0], strict=True)])]


def npu_mm_reduce_scatter_base(x, weight, group, size, reduce_op="sum", bias=None):
    output = x.new_empty(x.shape[0] // size, weight.shape[1])
    collectives.reduce_scatter_tensor(output, x @ weight, group=group)
    return output


def npu_all_gather_base_mm(x, weight, group, size, **options):
    gathered = x.new_empty(x.shape[0] * size, x.shape[1])
    collectives.all_gather_into_tensor(gathered, x, group=group)
    return gathered @ weight, gathered


def fused_adamw(parameters, gradients, means, squares, maxima, steps, *, lr, beta1, beta2, weight_decay, eps, **_):
    for parameter, gradient, mean, square, step in zip(parameters, gradients, means, squares, steps, strict=True):
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        spread = (square / (1 - beta2 ** float(step))).sqrt() + eps
        parameter.data.mul_(1 - lr * weight_decay).addcdiv_(mean / (1 - beta1 ** float(step)), spread, value=-lr)


class CompiledOperators:
    """MindSpeed compiles these against CANN when it first uses them."""

    npu_rotary_position_embedding = staticmethod(npu_rotary_mul)
    swiglu = staticmethod(npu_swiglu)

    def npu_gmm(self, x, weight, bias, groups, group_type, list_type=0):
        return npu_grouped_matmul(x, weight, None, groups, 3, group_type, list_type)

    def npu_gmm_backward(self, gradient, x, weight, groups, list_type=0):
        of_x = self.npu_gmm(gradient, [weight[0].transpose(1, 2)], None, groups, 0, list_type)
        return of_x, self.npu_gmm([x[0].t()], gradient, None, groups, 2, list_type), []

    def __getattr__(self, name):
        return find(name)


class TorchWithNpuDevice:
    """torch.device refuses the name "npu"."""

    device = str

    def __getattr__(self, name):
        return getattr(torch, name)


def patch_mindspeed():
    def grouped_matmul(original_weight, x, weight, bias=None, **options):
        return npu_grouped_matmul([x], [weight], **options)[0]

    importlib.import_module("mindspeed.ops.gmm")._npu_gmm_common = grouped_matmul
    if "--lora-fusion" in sys.argv:
        importlib.import_module("mindspeed_llm.tasks.posttrain.lora.cc_lora_forward").torch = TorchWithNpuDevice()


def install():
    histogram = torch.histc
    torch.histc = lambda x, *args, **kwargs: histogram(x.float(), *args, **kwargs).to(x.dtype)
    torch._fused_adamw_ = fused_adamw
    torch.utils.cpp_extension.load = lambda *args, **kwargs: CompiledOperators()
    collectives.after_start.append(patch_mindspeed)
