# shellcheck shell=bash
# ---- What a container needs for the GPUs.

accelerator::container_settings() {
    local index
    for index in "${!sr_container_variables[@]}"; do
        if [[ ${sr_container_variables[index]-} == NVIDIA_VISIBLE_DEVICES=* ]]; then
            sr_container_variables[index]=NVIDIA_VISIBLE_DEVICES=all
        fi
    done
    sr_apptainer_options+=(--nv)
}
