# shellcheck shell=bash disable=SC2034
# ---- What a container needs for the GPUs.

accelerator::container_settings() { sr_wants_gpus=yes; }
