# shellcheck shell=bash disable=SC2034,SC2154
# ---- checkpoints.keep: older checkpoints are removed while the job trains.

prune::once() {
    local -r latest=$(checkpoints::latest)
    local number name kept=0
    [[ $latest ]] || return 0
    while read -r number name; do
        ((number <= latest)) || continue
        if ((kept == 0 && number != latest)); then return 0; fi
        if ((++kept > sr_checkpoints_kept)); then
            rm -rf -- "${sr_output:?}/checkpoints/$name" && sr::log "removed the old checkpoint $name"
        fi
    done < <(checkpoints::list)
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
