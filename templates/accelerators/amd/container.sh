# shellcheck shell=bash
# ---- What a container needs for the GPUs: the kernel's devices. ROCm itself must be in the image.

accelerator::container_settings() {
    container::add_mount /dev/kfd rw
    container::add_mount /dev/dri rw
}
