# shellcheck shell=bash disable=SC2034,SC2154
container::suffix() { echo sqsh; }

container::import() {
    local -r reference=$(container::enroot_reference "$1")
    if command -v enroot >/dev/null; then
        enroot import -o "$2" "docker://$reference"
    else
        sr::srun 1 --container-image="$reference" --container-save="$2" true
    fi
}

# Pyxis starts the task inside the container, so the host's part is a step of its own. srun passes on the
# environment that host_setup makes here. This runs in a subshell.
container::srun() {
    local -r count=$1
    local mounts status
    shift
    trap 'sr_stopping=yes' TERM
    job::host_setup
    container::plan_mounts "$(container::scratch)"
    if [[ $sr_tmp || $sr_has_host_setup ]]; then pyxis::on_hosts "$count" prepare || return; fi
    mounts=$(IFS=, && echo "${sr_mounts[*]/%:rw/}")
    export NVIDIA_VISIBLE_DEVICES=void NVIDIA_DRIVER_CAPABILITIES=compute,utility
    if [[ $sr_wants_gpus ]]; then NVIDIA_VISIBLE_DEVICES=all; fi
    sr::srun "$count" --container-image="$sr_image_file" --container-mounts="$mounts" --container-writable \
        --no-container-entrypoint \
        --container-env=NVIDIA_VISIBLE_DEVICES,NVIDIA_DRIVER_CAPABILITIES,CUDA_VISIBLE_DEVICES "$@"
    status=$?
    if [[ $sr_tmp && -z $sr_stopping ]]; then pyxis::on_hosts "$count" tidy; fi
    return "$status"
}

pyxis::on_hosts() {
    sr::role_command pyxis
    sr::srun "$1" "${sr_role[@]}" "sr_task=$2" "sr_set_up_on=$SLURMD_NODENAME"
}

pyxis::main() {
    container::plan_mounts "$(container::scratch)"
    if [[ $sr_task == tidy ]]; then
        rm -rf -- "$sr_tmp"
    else
        [[ $SLURMD_NODENAME == "$sr_set_up_on" ]] || job::host_setup
        container::make_tmp
    fi
}
