# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# One submission of a run, which makes one job at most.

note_submission() {
    now
    printf '{"t": %d%s%s}\n' "$now" "${1:+, \"job\": \"$1\"}" "${after_id:+, \"after\": \"$after_id\"}"
}

record_job() {
    note_submission "$1" 1<>"$dir/state/new.$$" && mv -f -- "$dir/state/new.$$" "$dir/state/submission.$number"
}

# submit SCRIPT. Returns 0 with a job; else 2, 3 or 4 with none; or 30 if there is no telling.
submit() {
    local try output line numbers
    local -r log=$dir/logs/slurm.log
    # The job's record gets its room now, in case the disk fills meanwhile.
    if ! { : >"$workdir/active/$id" && echo >"$dir/state/new.$$"; } 2>/dev/null; then
        said="there is no room in $workdir; free some, and try again"
        return 2
    fi
    for try in 1 2 3; do
        # Not from a working directory that may be gone.
        output=$(cd / && exec sbatch --parsable --chdir="$dir" --output="${log//%/%%}" "${sbatch_options[@]}" \
            "$1" "$dir" "$number" 2>"$upload/said" </dev/null)
        outcome=$? said='' numbers=()
        if [[ -s $upload/said ]]; then said=$(<"$upload/said"); fi
        while read -r line; do
            if [[ ${line%$'\r'} =~ ^(Submitted\ batch\ job\ )?([0-9]+)(\;.*|\ on\ cluster\ .*)?$ ]]; then numbers+=("${BASH_REMATCH[2]}"); fi
        done <<<"$output"
        if ((outcome == 0 && ${#numbers[@]} == 1)); then
            job=${numbers[0]}
        else
            # The job may be there all the same. It is known by its directory, as sites rewrite comments.
            job=''
            read_queue && answered=yes || answered=''
            current_job "$id"
            if [[ -z $job ]] && ((outcome == 0 && ${#numbers[@]})); then job=${numbers[${#numbers[@]} - 1]}; fi
        fi
        if [[ $job ]]; then
            if [[ $said ]]; then printf '%s\n' "$said" >&2; fi
            record_job "$job"
            return 0
        fi
        said=${said:-${output:-sbatch ended with status $outcome}}
        if [[ $said == *'Unable to contact slurm controller'* ]] && ((try == 1)); then return 3; fi
        # Not for "temporarily unable": the queue is full, and sbatch has itself tried for two minutes.
        [[ $outcome == 0 || $said =~ timed\ out|Zero\ Bytes|[Cc]onnection|Unable\ to\ contact ]] || return 4
        [[ $answered && $outcome != 0 ]] || return 30
        sleep "$try"
        read_queue && current_job "$id"
        if [[ $job ]]; then record_job "$job" && return 0; fi
    done
    return 3
}

answer() {
    read_queue || queue=''
    selected=("$@")
    report
}
