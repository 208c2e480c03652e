# shellcheck shell=bash disable=SC2015,SC2034,SC2154
container::suffix() { echo sqsh; }

container::import() { enroot import -o "$2" "docker://$(container::enroot_reference "$1")"; }

container::wrap() {
    local mount source destination mode kind name options=(--rw)
    command -v enroot >/dev/null || sr::die "there is no enroot on $SLURMD_NODENAME; see container and host_setup"
    container::plan_mounts "$(container::scratch "$sr_rank")"
    container::make_tmp
    # Nodes that share a file system would otherwise unpack over one another.
    sr_enroot_data=${ENROOT_DATA_PATH:-${TMPDIR:-/tmp}}/slurmrun-enroot-$UID-$SLURM_JOB_ID-$SLURMD_NODENAME
    export ENROOT_DATA_PATH=$sr_enroot_data
    mkdir -p -- "$sr_enroot_data" && sr::run enroot create --force --name slurmrun "$sr_image_file" ||
        sr::die "Enroot cannot unpack $sr_image_file"
    for mount in "${sr_mounts[@]}"; do
        IFS=: read -r source destination mode <<<"${mount// /\\040}" # Enroot reads these as lines of an fstab.
        if [[ -d ${mount%%:*} ]]; then kind='dir'; else kind='file'; fi
        options+=(-m "$source:$destination:none:x-create=$kind,bind,$mode")
    done
    # Nothing of the host's environment passes in unless it is named.
    for name in SLURMRUN_NODE_TAG $(compgen -e); do
        case $name in
        PATH | LD_LIBRARY_PATH | PYTHONPATH | ENROOT_*) ;;
        SLURM* | CUDA_VISIBLE_DEVICES | NCCL_* | HCCL_* | GLOO_* | *_proxy | *_PROXY) options+=(-e "$name") ;;
        *) grep -qxF "$name" <<<"$sr_inherited" || options+=(-e "$name") ;;
        esac
    done
    if [[ $sr_wants_gpus ]]; then
        options+=(-e NVIDIA_VISIBLE_DEVICES=all -e 'NVIDIA_DRIVER_CAPABILITIES=compute,utility')
    else
        options+=(-e NVIDIA_VISIBLE_DEVICES=void)
    fi
    sr_role=(enroot start "${options[@]}" slurmrun "${sr_role[@]}")
}

container::leave() {
    if [[ $sr_enroot_data ]]; then enroot remove --force slurmrun && rmdir -- "$sr_enroot_data"; fi
    if [[ $sr_tmp ]]; then rm -rf -- "$sr_tmp"; fi
}
