# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Cancelling and removing runs.

cancel() {
    local id number job submitted jobs=() said other
    need_queue
    select_runs "$@"
    for id in "${selected[@]}"; do
        current_job "$id"
        is_live "$job" || [[ -e $workdir/active/$id && -z $job ]] || continue
        # Tells the job that this is no fault to recover from, and keeps the answer for when Slurm has forgotten.
        echo "$asked" >"$runs/$id/state/cancelled"
        for other in $job ${job_in_dir[$runs/$id/]}; do if is_live "$other"; then jobs+=("$other"); fi; done
    done
    if ((${#jobs[@]})) && ! said=$(scancel "${jobs[@]}" 2>&1) && [[ ! $said =~ already\ complet|Invalid\ job\ id ]]; then
        for id in "${selected[@]}"; do
            if [[ $(cat -- "$runs/$id/state/cancelled" 2>/dev/null) == "$asked" ]]; then rm -- "$runs/$id/state/cancelled"; fi
        done
        if [[ $said =~ contact|timed\ out ]]; then fail 3 "$said"; else fail 4 "$said"; fi
    fi
    status "${selected[@]}"
}

# The runs that have anything under output/.
with_output() {
    local id
    for id; do if [[ $(find "$runs/$id/output" -mindepth 1 -print -quit 2>/dev/null) ]]; then echo "$id"; fi; done
}

remove() {
    local id number job submitted link
    need_queue
    for id; do
        current_job "$id"
        if is_live "$job"; then fail 2 "$id is live again; cancel it first"; fi
    done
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
