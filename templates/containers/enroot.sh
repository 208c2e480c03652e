# shellcheck shell=bash
# ---- Enroot.
# @writes The unpacked image, under ENROOT_DATA_PATH or TMPDIR on each node. It is removed after the stage.

sr_enroot_data='' # this node's folder for the unpacked image

container::wrap() {
    local mount source='' destination='' mode='' kind='' name options=()
    command -v enroot >/dev/null || sr::die "there is no enroot on $sr_node; see container and host_setup"
    container::plan_mounts "$(container::scratch "$sr_rank")"
    container::prepare_mounts
    enroot::unpack
    # This replaces the image's entry point, which may be a server.
    echo 'exec "$@"' >"$sr_enroot_data/rc"
    options=(--rw --rc "$sr_enroot_data/rc")
    for mount in ${sr_mounts[@]+"${sr_mounts[@]}"}; do
        if [[ -d ${mount%%:*} ]]; then kind='dir'; else kind='file'; fi
        # Enroot reads these as lines of an fstab. Without root, a plain bind fails on a folder that has mounts in it.
        mount=${mount// /\\040}
        IFS=: read -r source destination mode <<<"$mount"
        options+=(-m "$source:$destination:none:x-create=$kind,rbind,$mode")
    done
    for name in SLURMRUN_NODE_TAG $(enroot::variables) ${sr_container_variables[@]+"${sr_container_variables[@]}"}; do
        options+=(-e "$name")
    done
    sr_role=(enroot start "${options[@]}" slurmrun "${sr_role[@]}")
}

# Each node has its own folder, because nodes that share a file system would overwrite each other's files.
enroot::unpack() {
    local -r parent=${ENROOT_DATA_PATH:-${TMPDIR:-/tmp}}
    { mkdir -p -- "$parent" && sr_enroot_data=$(mktemp -d -- "$parent/slurmrun-enroot-$sr_job_id-XXXXXX"); } ||
        sr::die "cannot unpack the image in $parent; set ENROOT_DATA_PATH in host_setup"
    export ENROOT_DATA_PATH=$sr_enroot_data
    sr::run enroot create --name slurmrun "$sr_image_file" || sr::die "Enroot cannot unpack $sr_image_file in $parent"
}

# Enroot passes on only the variables that are named. These are the job's own settings, and what host_setup has set.
enroot::variables() {
    local -A at_start=()
    local entry name prefix
    while IFS= read -r -d '' entry; do at_start[:${entry%%=*}]="=${entry#*=}"; done <"/proc/$$/environ"
    for name in $(compgen -e); do
        for prefix in SLURM GLOO_ ${sr_network_prefixes[@]+"${sr_network_prefixes[@]}"}; do
            if [[ $name == "$prefix"* ]]; then echo "$name" && continue 2; fi
        done
        case $name in
        PATH | LD_LIBRARY_PATH | LD_PRELOAD | PYTHONPATH | PWD | OLDPWD | SHLVL | _ | ENROOT_*) ;;
        TMPDIR | *_proxy | *_PROXY) echo "$name" ;;
        *) [[ ${at_start[:$name]-} == "=${!name-}" && " ${sr_device_variables[*]-} " != *" $name "* ]] || echo "$name" ;;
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
