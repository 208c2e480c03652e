# shellcheck shell=bash
# Prints the batch script of the run named.

job_script() {
    find_run "$1"
    cat -- "$runs/$found/$path_script" 2>/dev/null || fail 2 "cannot read $runs/$found/$path_script"
}
