# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# What `cluster add` needs to know, as NUL-separated fields.

probe() {
    local nodes container=none
    need_slurm
    nodes=$(sr::ask sinfo --noheader --Node --Format="$sinfo_format" 2>&1) || fail 3 "Slurm does not answer: ${nodes##*$'\n'}"
    if command -v apptainer >/dev/null; then container=apptainer; fi
    if command -v enroot >/dev/null; then container=enroot; fi
    if srun --help 2>/dev/null | grep -q -- --container-image; then container=pyxis; fi
    printf '%s\0' "$nodes"$'\n' "$container" "$(sbatch --version)"
}
