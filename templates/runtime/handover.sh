# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Going on in another allocation: by a requeue, or as a new job.

handover::go() {
    local excluded=$sr_excluded
    trap '' TERM INT HUP # A requeue sends TERM at once.
    if [[ $sr_job =~ \ ExcNodeList=([^\(\ ]+) ]]; then excluded+=${excluded:+,}${BASH_REMATCH[1]}; fi
    if [[ $sr_requeue == auto ]] && scontrol requeue "$SLURM_JOB_ID"; then
        handover::exclude "$SLURM_JOB_ID" "$excluded"
        outcome::leave "back in the queue${excluded:+, without $excluded}"
    fi
    # A job that is cancelled cannot be requeued either, and must not come back.
    if [[ -e $sr_state/cancelled || ($sr_source != slurm && $(squeue -h -j "$SLURM_JOB_ID" -o %T) == COMPLETING) ]]; then
        outcome::set cancel cancelled scheduler ''
        return 1
    fi
    if [[ -z $sr_standby ]] && ! handover::submit_standby "$excluded"; then
        sr_reason+='; Slurm took no job to go on with'
        if [[ $sr_kind == preempt ]]; then sr_kind=crash; fi
        return 1
    fi
    handover::exclude "$sr_standby" "$excluded"
    handover::move_dependents for-good
    handover::note_submission $((sr_submission + 1)) "$sr_standby"
    outcome::leave "job $sr_standby goes on with this run${excluded:+, without $excluded}"
}

# Slurm takes this only once the job is pending.
handover::exclude() {
    local try
    [[ $2 ]] || return 0
    for try in 1 2 3 4 5; do
        scontrol update JobId="$1" ExcNodeList="$2" && return
        sleep 0.3
    done
    sr::log "warning: Slurm would not keep job $1 off $2"
}

handover::note_submission() { sr::create "$sr_state/submission.$1" "$(printf '{"t": %(%s)T, "job": "%s"}' -1 "$2")"; }

# The next job waits in the queue for this one to end badly, so it also covers the loss of this very node.
handover::submit_standby() {
    local -r log=$sr_run_dir/logs/slurm.log
    local options=(--dependency="afternotok:$SLURM_JOB_ID" --kill-on-invalid-dep=yes ${1:+--exclude="$1"}) name
    if [[ -e $sr_state/by-hand ]]; then # Its command line may have had these.
        options+=(--partition="$SLURM_JOB_PARTITION" ${SLURM_JOB_ACCOUNT:+--account="$SLURM_JOB_ACCOUNT"})
    fi
    sr_standby=$(
        for name in "${!SLURM_@}" "${!SLURMD_@}"; do [[ $name =~ ^SLURM_(CONF|JWT) ]] || unset "$name"; done
        unset CUDA_VISIBLE_DEVICES
        sbatch --parsable --chdir="$sr_run_dir" --output="${log//%/%%}" "${options[@]}" "$sr_run_dir/job.sbatch" \
            "$sr_run_dir" $((sr_submission + 1)) "$SLURM_JOB_ID" | sed -nE 's/^([0-9]+)(;.*)?$/\1/p' | tail -n 1
    )
    # After a time-out the job may be there all the same.
    if [[ -z $sr_standby ]]; then
        sr_standby=$(squeue --noheader --user="$UID" --states=PENDING --format='%i %E %Z' |
            grep -F " afternotok:$SLURM_JOB_ID(unfulfilled) $sr_run_dir" | cut -d ' ' -f 1 | head -n 1)
    fi
    [[ $sr_standby ]] || return 1
    echo "$sr_standby" | sr::publish "$sr_state/standby.$sr_submission"
    handover::move_dependents
}

# Whoever waits for this job to succeed is now content with its successor's success too.
handover::move_dependents() {
    local job wanted
    while read -r job wanted; do
        wanted=${wanted//(unfulfilled)/}
        [[ ,${wanted//\?/,}, == *",afterok:$SLURM_JOB_ID,"* ]] || continue
        if [[ $wanted != *,* ]]; then
            wanted="afterok:$SLURM_JOB_ID?afterok:$sr_standby"
        elif [[ $1 ]]; then # Slurm cannot mix "and" with "or", so these move only once this job is sure to end.
            wanted=,$wanted, wanted=${wanted/,afterok:$SLURM_JOB_ID,/,afterok:$sr_standby,} wanted=${wanted:1:-1}
        fi
        scontrol update JobId="$job" Dependency="$wanted"
    done < <(squeue --noheader --user="$UID" --states=PENDING --format='%i %E')
}

# Before the claim, in a job that was submitted to follow job $1. A run that has ended stays ended.
handover::take_over() {
    if [[ -e $sr_state/cancelled || $(cat -- "$sr_state/standby.$((sr_submission - 1))" 2>/dev/null) != "$SLURM_JOB_ID" ]] ||
        grep -q "\"event\": \"end\", \"submission\": $((sr_submission - 1))," "$sr_state/events"; then
        return 1
    fi
    handover::note_submission "$sr_submission" "$SLURM_JOB_ID"
    if [[ $(squeue --noheader --states=all --jobs="$1" --format=%T 2>/dev/null) == CANCELLED ]]; then
        printf '%(%s)T\n' -1 >"$sr_state/cancelled"
    fi
}

handover::dismiss_standby() { if [[ $sr_standby ]]; then scancel "$sr_standby"; fi; }

handover::avoid() {
    local nodes left
    [[ $1 && $sr_source != slurm ]] || return 0 # Slurm itself keeps jobs off a node that is down.
    IFS=, read -ra nodes <<<"$sr_excluded"
    if ((${#nodes[@]} >= sr_max_excluded)); then
        sr_reason+="; restart.max_excluded is $sr_max_excluded"
        return 1
    fi
    left=$(sinfo --noheader --Node --partition="$SLURM_JOB_PARTITION" --format=%N | sort -u |
        grep -cvxF "$(printf '%s\n' "$1" "${nodes[@]}")")
    if ((left < SLURM_JOB_NUM_NODES)); then
        sr_reason+="; the partition has too few other nodes"
        return 1
    fi
    sr_excluded+=${sr_excluded:+,}$1
}
