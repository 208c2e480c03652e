"""gloo in place of HCCL, with the operations that gloo lacks."""

import types

import torch
import torch.distributed as dist

from torch_npu.devices import Done

real = types.SimpleNamespace(
    init=dist.init_process_group,
    new_group=dist.new_group,
    all_reduce=dist.all_reduce,
    get_backend=dist.ProcessGroup._get_backend,
)
after_start = []  # Functions that patch MindSpeed's own modules, which are imported by then.


def init_process_group(backend=None, device_id=None, **options):
    for patch in after_start:
        patch()
    return real.init("gloo", **options)


def new_group(*args, backend=None, pg_options=None, **options):
    return real.new_group(*args, backend="gloo", **options)


def all_reduce(tensor, op=dist.ReduceOp.SUM, group=None, async_op=False):
    if op != dist.ReduceOp.AVG:
        return real.all_reduce(tensor, op, group, async_op)
    real.all_reduce(tensor, group=group)
    tensor /= dist.get_world_size(group)
    return Done()


def reduce_scatter_tensor(output, source, op=dist.ReduceOp.SUM, group=None, async_op=False):
    total = source.detach().clone().contiguous()
    all_reduce(total, op, group)
    output.data.copy_(total.view(dist.get_world_size(group), -1)[dist.get_rank(group)].view(output.shape))
    return Done() if async_op else None


def all_gather_into_tensor(output, source, group=None, async_op=False):
    own = source.detach().flatten().clone()
    parts = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(parts, own, group=group)
    output.data.copy_(torch.cat(parts).view(output.shape))
    return Done() if async_op else None


def get_backend(group, device):
    """Fused kernels take a group by its HCCL name. Ours take the group itself."""
    if isinstance(device, str):
        return types.SimpleNamespace(get_hccl_comm_name=lambda rank: group)
    return real.get_backend(group, device)


def install():
    dist.init_process_group, dist.new_group, dist.all_reduce = init_process_group, new_group, all_reduce
    dist.reduce_scatter_tensor = dist._reduce_scatter_base = reduce_scatter_tensor
    dist.all_gather_into_tensor = dist._all_gather_base = all_gather_into_tensor
    dist._coalescing_manager = Done
    dist.ProcessGroup._get_backend = get_backend
