# shellcheck shell=bash
# ---- For every job, because its nodes may have NVIDIA GPUs.

sr_device_variables+=(CUDA_VISIBLE_DEVICES)
sr_network_prefixes+=(NCCL_)
sr_container_variables+=(NVIDIA_VISIBLE_DEVICES=void 'NVIDIA_DRIVER_CAPABILITIES=compute,utility')
