# shellcheck shell=bash disable=SC2034,SC2154
# ---- NVIDIA GPUs. Slurm sets CUDA_VISIBLE_DEVICES.

accelerator::environment() {
    sr_ray_resource=GPU
    # Slurm sets AMD's variables too unless told the vendor, and verl aborts when it sees them.
    unset ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
    command -v nvidia-smi >/dev/null || sr::log "warning: $SLURMD_NODENAME has no nvidia-smi"
}

accelerator::container_settings() { sr_wants_gpus=yes; }
