# shellcheck shell=bash disable=SC2034,SC2154
# ---- Apptainer.

container::wrap() {
    # Trainers write beside their code, as Enroot and Pyxis let them.
    local mount options=(--writable-tmpfs)
    command -v apptainer >/dev/null || sr::die "there is no apptainer on $SLURMD_NODENAME; see container and host_setup"
    container::plan_mounts "$(container::scratch "$sr_rank")"
    container::prepare_mounts
    for mount in "${sr_mounts[@]}"; do options+=(--bind "$mount"); done
    if [[ $sr_tmp ]]; then options+=(--no-mount tmp); fi
    if apptainer::is_confined_root; then options+=(--userns); fi
    if [[ $sr_wants_gpus ]]; then options+=(--nv); fi
    # The image's own value would win over Slurm's.
    if [[ $CUDA_VISIBLE_DEVICES ]]; then export APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES; fi
    sr_role=(apptainer exec "${options[@]}" "$sr_image_file" "${sr_role[@]}")
}

# Apptainer asks every capability of root, which one that is itself in a container does not have.
apptainer::is_confined_root() {
    local held last
    ((EUID == 0)) && read -r _ held < <(grep ^CapEff: /proc/self/status) &&
        last=$(cat /proc/sys/kernel/cap_last_cap) && ((16#$held != (2 << last) - 1))
}

container::leave() { container::remove_tmp; }
