# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Submitting an ended run again.

# `number` is the next submission's, as the client saw it: of two who resume at once, one finds it taken.
resume() {
    local -r next=$number
    local name
    need_slurm
    ids=()
    trap leave EXIT
    receive
    dir=$runs/$id incoming=$upload/runs/$id
    sr::create "$dir/state/submission.$next" "$(note_submission)"
    outcome=$?
    sr::exists "$dir/state/submission.$next" || cannot_store 'No space left for the submission'
    if ((outcome)); then
        echo "run $id has been resumed already" >&2
        answer "$id"
        return
    fi
    rm -f -- "$dir"/state/secrets*
    if [[ -e $incoming/state/secrets ]]; then mv -- "$incoming/state/secrets" "$dir/state/"; fi
    for name in cancelled budget ${train_again:+done.train}; do mv -- "$dir/state/$name" "$incoming/state/" 2>/dev/null; done
    submit "$incoming/job.sbatch"
    outcome=$?
    if ((outcome && outcome != 30)); then
        rm -f -- "$dir/state/"{"submission.$next","new.$$"} "$dir"/state/secrets* "$workdir/active/$id"
        mv -- "$incoming"/state/* "$dir/state/" 2>/dev/null
        fail "$outcome" "$said"
    fi
    mv -f -- "$incoming"/{job.sbatch,run.json} "$dir/"
    touch -- "$dir/run.json" "$workdir/recent/$id"
    set_visibility "$dir"
    ((outcome == 0)) || fail 3 "$said"
    answer "$id"
}
