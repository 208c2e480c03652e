# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Enroot.

container::wrap() {
    local mount source destination mode kind name options
    command -v enroot >/dev/null || sr::die "there is no enroot on $SLURMD_NODENAME; see container and host_setup"
    container::plan_mounts "$(container::scratch "$sr_rank")"
    container::prepare_mounts
    enroot::unpack
    # In place of the image's entry point, which may be a server.
    echo 'exec "$@"' >"$sr_enroot_data/rc"
    options=(--rw --rc "$sr_enroot_data/rc")
    for mount in "${sr_mounts[@]}"; do
        if [[ -d ${mount%%:*} ]]; then kind='dir'; else kind='file'; fi
        # Enroot reads these as lines of an fstab. Without root, a plain bind fails on a folder that has mounts in it.
        mount=${mount// /\\040}
        IFS=: read -r source destination mode <<<"$mount"
        options+=(-m "$source:$destination:none:x-create=$kind,rbind,$mode")
    done
    for name in SLURMRUN_NODE_TAG $(enroot::variables); do options+=(-e "$name"); done
    if [[ $sr_wants_gpus ]]; then
        options+=(-e NVIDIA_VISIBLE_DEVICES=all -e 'NVIDIA_DRIVER_CAPABILITIES=compute,utility')
    else
        options+=(-e NVIDIA_VISIBLE_DEVICES=void)
    fi
    sr_role=(enroot start "${options[@]}" slurmrun "${sr_role[@]}")
}

# Into a folder of this node's own: nodes that share a file system would unpack over one another.
enroot::unpack() {
    local -r parent=${ENROOT_DATA_PATH:-${TMPDIR:-/tmp}}
    mkdir -p -- "$parent" && sr_enroot_data=$(mktemp -d -- "$parent/slurmrun-enroot-$SLURM_JOB_ID-XXXXXX") ||
        sr::die "cannot unpack the image in $parent; set ENROOT_DATA_PATH in host_setup"
    export ENROOT_DATA_PATH=$sr_enroot_data
    sr::run enroot create --name slurmrun "$sr_image_file" || sr::die "Enroot cannot unpack $sr_image_file in $parent"
}

# Nothing of the host's environment passes in unless it is named: the job's own settings, and what host_setup set.
enroot::variables() {
    local -A at_start=()
    local entry name
    while IFS= read -r -d '' entry; do at_start[:${entry%%=*}]="=${entry#*=}"; done <"/proc/$$/environ"
    for name in $(compgen -e); do
        case $name in
        PATH | LD_LIBRARY_PATH | LD_PRELOAD | PYTHONPATH | PWD | OLDPWD | SHLVL | _ | ENROOT_*) ;;
        SLURM* | CUDA_VISIBLE_DEVICES | NCCL_* | HCCL_* | GLOO_* | TMPDIR | *_proxy | *_PROXY) echo "$name" ;;
        *) [[ ${at_start[:$name]} == "=${!name}" ]] || echo "$name" ;;
        esac
    done
}

container::leave() {
    if [[ $sr_enroot_data ]]; then
        if [[ -e $sr_enroot_data/slurmrun ]]; then enroot remove --force slurmrun; fi
        rm -rf -- "$sr_enroot_data"
    fi
    container::remove_tmp
}
