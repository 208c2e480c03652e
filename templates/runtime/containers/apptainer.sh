# shellcheck shell=bash disable=SC2034,SC2154
container::suffix() { echo sif; }

container::import() { apptainer pull "$2" "docker://${1/'#'//}"; }

container::wrap() {
    local mount options=()
    command -v apptainer >/dev/null || sr::die "there is no apptainer on $SLURMD_NODENAME; see container and host_setup"
    container::plan_mounts "$(container::scratch "$sr_rank")"
    container::make_tmp
    for mount in "${sr_mounts[@]}"; do options+=(--bind "$mount"); done
    if [[ $sr_tmp ]]; then options+=(--no-mount tmp); fi
    if [[ $sr_wants_gpus ]]; then options+=(--nv); fi
    sr_role=(apptainer exec "${options[@]}" "$sr_image_file" "${sr_role[@]}")
}

container::leave() { if [[ $sr_tmp ]]; then rm -rf -- "$sr_tmp"; fi; }
