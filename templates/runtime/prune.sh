# shellcheck shell=bash disable=SC2034,SC2154
# ---- checkpoints.keep: older checkpoints are removed while the job trains.

# A folder counts as complete if the tracker was seen to name it, or if it has the files of the one that the tracker
# names. Only folders that are older than enough complete ones are removed, and only those that this run wrote.
prune::once() {
    local -r latest=$(checkpoints::latest)
    local -A verdicts=()
    local number name verdict newest='' kept=0
    [[ $latest ]] || return 0
    while read -r verdict name; do
        [[ ${verdicts[${name:-.}]} == foreign ]] || verdicts[${name:-.}]=$verdict
    done 2>/dev/null <"$sr_state/checkpoints"
    while read -r number name; do
        ((number <= latest)) || continue
        verdict=${verdicts[$name]} newest=${newest:-$name}
        if ((kept >= sr_checkpoints_kept)); then
            [[ $verdict == foreign ]] || prune::remove "$name"
        elif [[ -z $verdict || ($verdict == doubtful && $name == "$newest") ]]; then
            if [[ $name == "$newest" ]] || checkpoints::resembles "$name" "$newest"; then verdict=complete; else verdict=doubtful; fi
            checkpoints::note "$verdict" "$name"
        fi
        if [[ $verdict == complete ]]; then kept=$((kept + 1)); fi
    done < <(checkpoints::series "$latest")
}

prune::remove() {
    checkpoints::note doubtful "$1" # in case the removal is cut short
    rm -rf -- "${sr_output:?}/checkpoints/$1" && sr::log "removed the old checkpoint $1"
}

prune::repeatedly() {
    trap 'kill $! 2>/dev/null; exit' TERM
    while sr::run sleep 5; do prune::once; done
}

prune::around() {
    local pruner status
    prune::repeatedly &
    pruner=$!
    "$@"
    status=$?
    kill "$pruner" 2>/dev/null
    # Slurm allows a stopped job seconds only, too few to delete a large checkpoint.
    if [[ -z $sr_stopping ]]; then prune::once; fi
    if ((status == 0)) && [[ -z $(checkpoints::latest) ]]; then
        sr::log "warning: checkpoints.keep pruned nothing, as no number is in $sr_output/checkpoints/$sr_tracker"
    fi
    return "$status"
}
