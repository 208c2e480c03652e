# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Cancelling and removing runs.

cancel() {
    local id number job previous submitted jobs=() going=() marked=() said other
    need_queue
    select_runs "$@"
    for id in "${selected[@]}"; do
        current_job "$id"
        may_be_live || [[ -e $workdir/active/$id && -z $job ]] || continue
        going+=("$id")
        # Tells the job that this is no fault to recover from, and keeps the answer for when Slurm has forgotten.
        if sr::create "$runs/$id/state/cancelled" "$asked"; then marked+=("$runs/$id/state/cancelled"); fi
    done
    # A run may have moved to a new job meanwhile. One that this second answer lacks will find the mark.
    if ((${#going[@]})); then read_queue; fi
    for id in "${selected[@]}"; do
        current_job "$id"
        for other in $job ${job_in_dir[$runs/$id/]}; do if is_live "$other"; then jobs+=("$other"); fi; done
    done
    if ((${#jobs[@]})) && ! said=$(sr::ask scancel "${jobs[@]}" 2>&1) &&
        grep -qvE 'already complet|Invalid job id' <<<"$said"; then
        rm -f -- "${marked[@]}"
        if [[ $said =~ contact|timed\ out ]]; then fail 3 "$said"; else fail 4 "$said"; fi
    fi
    status "${selected[@]}"
}

# The runs whose job has written anything. A folder that cannot be searched may hold anything.
with_output() {
    local id
    for id; do
        cd -- "$runs/$id" || exit 2
        sr::refresh .
        if [[ $({ [[ ! -e output ]] || find output -mindepth 1 -print -quit; job_files; } 2>&1 | tr '\0' x | head -c 1) ]]; then
            echo "$id"
        fi
    done
}

# The paths in a run's recipe, with their links resolved.
paths_of() {
    grep -oE '["= ]~?/[^":, ]*' -- "$runs/$1/run.json" | cut -c 2- | while read -r path; do echo "${path/#\~/$HOME}"; done |
        xargs -r -d '\n' realpath -m --
    grep -oE '"/[^":]* [^":]*' -- "$runs/$1/run.json" | cut -c 2- | xargs -r -d '\n' realpath -m --
} 2>/dev/null

refuse_used() {
    local -r real_runs=$(realpath -- "$runs")
    local marker user id paths number job previous submitted
    for marker in "$workdir"/active/*; do
        user=${marker##*/}
        [[ -e $marker ]] && current_job "$user" && may_be_live || continue
        paths=$'\n'$(paths_of "$user")$'\n'
        for id; do
            if [[ $paths == *$'\n'"$real_runs/$id"[/$'\n']* ]] ||
                grep -qsE "runs/${id//./\\.}(\$|[^A-Za-z0-9._-])" -- "$runs/$user/job.sbatch"; then
                fail 2 "nothing was removed: $user is live, and uses the files of $id. Wait for it, or cancel it"
            fi
        done
    done
}

remove() {
    local id number job previous submitted link
    need_queue
    for id; do
        current_job "$id"
        if is_live "$job" || { [[ -e $workdir/active/$id ]] && may_be_live; }; then fail 2 "$id is live again; cancel it first"; fi
    done
    refuse_used "$@"
    mkdir -p -- "$workdir/incoming"
    for id; do
        link=$(readlink -- "$runs/$id/snapshot") link=${link%/code}
        # Moved first, so that a removal that is cut short leaves no half run.
        mv -T -- "${runs:?}/$id" "$workdir/incoming/$id.$$" || fail 2 "cannot remove $runs/$id"
        rm -f -- "$workdir"/{active,recent}/"$id"
        release "${link:+$snapshots/${link##*/}}" "$id"
        rm -rf -- "$workdir/incoming/$id.$$" 2>/dev/null ||
            { chmod -R u+w -- "$workdir/incoming/$id.$$" && rm -rf -- "$workdir/incoming/$id.$$"; } || exit 2
    done
    release_stale_users
}
