# shellcheck shell=bash
# ---- Apptainer.

container::wrap() {
    # Trainers write next to their code, which Enroot and Pyxis allow too.
    local mount name options=(--writable-tmpfs)
    command -v apptainer >/dev/null || sr::die "there is no apptainer on $sr_node; see container and host_setup"
    container::plan_mounts "$(container::scratch "$sr_rank")"
    container::prepare_mounts
    for mount in ${sr_mounts[@]+"${sr_mounts[@]}"}; do options+=(--bind "$mount"); done
    if [[ $sr_tmp ]]; then options+=(--no-mount tmp); fi
    if apptainer::is_confined_root; then options+=(--userns); fi
    options+=(${sr_apptainer_options[@]+"${sr_apptainer_options[@]}"})
    # The image's own value would override Slurm's.
    for name in ${sr_device_variables[@]+"${sr_device_variables[@]}"}; do
        if [[ ${!name-} ]]; then export "APPTAINERENV_$name=${!name-}"; fi
    done
    sr_role=(apptainer exec "${options[@]}" "$sr_image_file" "${sr_role[@]}")
}

# Apptainer expects root to have every capability, but root in another container does not.
apptainer::is_confined_root() {
    local held='' last=''
    ((EUID == 0)) && read -r _ held < <(grep ^CapEff: /proc/self/status) &&
        last=$(cat /proc/sys/kernel/cap_last_cap) && ((16#$held != (2 << last) - 1))
}

container::leave() { container::remove_tmp; }
