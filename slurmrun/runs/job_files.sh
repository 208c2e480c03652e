# shellcheck shell=bash
# Finds the files that a job wrote outside its output folder: in its copy of the code, or elsewhere in the run directory.

# Prints their names, each ended by NUL. The current directory must be the run directory.
job_files() {
    local name skipped=(-name __pycache__) newer=()
    for name in "$path_record" "$path_script*" "$path_snapshot" "$path_logs" "$path_output" "$path_state" "$path_cache" "$path_example"; do
        skipped+=(-o -path "./$name")
    done
    if [[ -e $path_code_fetched ]]; then newer=(-cnewer "$path_code_fetched"); fi
    find . \( "${skipped[@]}" \) -prune -o -type f "${newer[@]}" -printf '%P\0' |
        LC_ALL=C grep -zavxFf <(code::unchanged | sed "s/^\./$path_code/")
}

# with_output ID... Prints the runs whose job has written anything. A folder that cannot be searched counts as output.
with_output() {
    local id
    for id; do
        cd -- "$runs/$id" || exit 2
        sr::refresh .
        if [[ $({ [[ ! -e $path_output ]] || find "$path_output" -mindepth 1 -print -quit; job_files; } 2>&1 | tr '\0' x | head -c 1) ]]; then
            echo "$id"
        fi
    done
}
