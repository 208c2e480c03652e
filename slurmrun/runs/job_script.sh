# shellcheck shell=bash disable=SC2154
# The script of one run.

job_script() {
    find_run "$1"
    cat -- "$runs/$found/job.sbatch" 2>/dev/null || fail 2 "cannot read $runs/$found/job.sbatch"
}
