# shellcheck shell=bash
# ==== The rest of this script is in runtime.sh, which must be in the same folder as this file.

# sbatch runs a copy of this file in another folder, so Slurm is asked where the original is.
job::find_runtime() {
    local script=$0 pause
    for pause in 0 1 2 4 8; do
        [[ ${SLURM_JOB_ID-} && ! -r $(dirname -- "$script")/runtime.sh ]] || break
        sleep "$pause"
        script=$(scontrol show job "${SLURM_JOB_ID-}" | sed -n 's/^ *Command=//p')
        script=${script:-$0}
    done
    echo "$(dirname -- "$script")/runtime.sh"
}

# shellcheck source=/dev/null
source "$(job::find_runtime)"
