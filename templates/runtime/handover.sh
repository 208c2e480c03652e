# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Going on in another allocation: by a requeue, or as a new job.

handover::go() {
    local excluded=$sr_excluded
    trap '' TERM INT HUP # A requeue sends TERM at once.
    if [[ $sr_job =~ \ ExcNodeList=([^\(\ ]+) ]]; then excluded+=${excluded:+,}${BASH_REMATCH[1]}; fi
    # A signal that Slurm has not explained may be a cancel, which a requeue would undo.
    if [[ $sr_requeue == auto && ($sr_source == slurm || -z $sr_stopping) ]] && sr::ask scontrol requeue "$SLURM_JOB_ID"; then
        handover::wait_in_queue "$excluded"
    fi
    # Slurm may have cancelled or requeued the job by itself meanwhile.
    case $(outcome::ask_slurm; echo "$sr_kind $sr_requeued") in
    cancel*) outcome::set cancel cancelled scheduler '' && return 1 ;;
    *yes) handover::wait_in_queue "$excluded" ;;
    esac
    if ! handover::queue_successor "$excluded"; then
        sr_reason+='; Slurm took no job to go on with'
        if [[ $sr_kind == preempt ]]; then sr_kind=crash; fi
        return 1
    fi
    # `slurmrun cancel` leaves its mark and then looks for jobs, so either it finds the successor or this finds the mark.
    if sr::exists "$sr_state/cancelled"; then outcome::set cancel cancelled scheduler '' && return 1; fi
    handover::note_submission $((sr_submission + 1)) "$sr_standby"
    handover::exclude "$sr_standby" "$excluded"
    handover::move_dependents for-good
    outcome::leave "job $sr_standby goes on with this run${excluded:+, without $excluded}"
}

handover::wait_in_queue() {
    handover::exclude "$SLURM_JOB_ID" "$1"
    outcome::leave "back in the queue${1:+, without $1}"
}

# Slurm takes this only once the job is pending.
handover::exclude() {
    local try
    [[ $2 ]] || return 0
    for try in 1 2 3 4 5; do
        sr::ask scontrol update JobId="$1" ExcNodeList="$2" && return
        sleep 0.3
    done
    sr::log "warning: Slurm would not keep job $1 off $2"
}

handover::note_submission() { sr::create "$sr_state/submission.$1" "$(printf '{"t": %(%s)T, "job": "%s"}' -1 "$2")"; }

# Sets sr_standby to the one job that waits for this one to end badly. So it also covers the loss of this very node.
handover::queue_successor() {
    local try said
    if [[ $sr_standby ]]; then handover::find_successor; fi
    for try in 1 2 3; do
        [[ -z $sr_standby ]] || break
        said=$(handover::submit "$1" 2>&1)
        sr_standby=$(sed -nE 's/^([0-9]+)(;.*)?$/\1/p' <<<"$said" | tail -n 1)
        [[ -z $sr_standby ]] || break
        sr::log "sbatch said: $said"
        # After a time-out the job may be there all the same.
        sleep "$try" && handover::find_successor && [[ $said =~ timed\ out|Zero\ Bytes|[Cc]onnection|Unable\ to\ contact ]] || break
    done
    [[ $sr_standby ]] || return 1
    echo "$sr_standby" | sr::publish "$sr_state/standby.$sr_submission"
    handover::move_dependents
    return 0
}

handover::submit() {
    local -r log=$sr_run_dir/logs/slurm.log predecessor=$SLURM_JOB_ID
    local options=(--dependency="afternotok:$SLURM_JOB_ID" --kill-on-invalid-dep=yes ${1:+--exclude="$1"}) name
    if [[ -e $sr_state/by-hand ]]; then # Its command line may have had these.
        options+=(--partition="$SLURM_JOB_PARTITION" ${SLURM_JOB_ACCOUNT:+--account="$SLURM_JOB_ACCOUNT"})
    fi
    for name in "${!SLURM_@}" "${!SLURMD_@}"; do [[ $name =~ ^SLURM_(CONF|JWT) ]] || unset "$name"; done
    unset CUDA_VISIBLE_DEVICES
    sbatch --parsable --chdir="$sr_run_dir" --output="${log//%/%%}" "${options[@]}" "$sr_run_dir/job.sbatch" \
        "$sr_run_dir" $((sr_submission + 1)) "$predecessor"
}

# Someone may have cancelled it. Without an answer from Slurm, sr_standby stays as it is.
handover::find_successor() {
    local waiting
    waiting=$(sr::insist squeue --noheader --user="$UID" --states=PENDING --format='%i %E %Z') || return
    sr_standby=$(grep -F " afternotok:$SLURM_JOB_ID(unfulfilled) $sr_run_dir" <<<"$waiting" | cut -d ' ' -f 1 | head -n 1)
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
        sr::insist scontrol update JobId="$job" Dependency="$wanted" >/dev/null
    done < <(sr::insist squeue --noheader --user="$UID" --states=PENDING --format='%i %E')
}

# Before the claim, in a job that was submitted to follow job $1. The next submission's file decides who goes on: this
# job, or a resume. A run that has ended, or that a client has shown as ended, stays ended.
handover::take_over() {
    local -r ending=$sr_state/ending.$((sr_submission - 1))
    local was_cancelled=''
    batch::stay_ended $((sr_submission - 1))
    if handover::was_cancelled "$1"; then was_cancelled=yes && sr::create "$ending" "$1|CANCELLED||$(date +%s)"; fi
    sr::exists "$sr_state/cancelled" || [[ -e $ending ]] || handover::note_submission "$sr_submission" "$SLURM_JOB_ID"
    grep -qs "\"job\": \"$SLURM_JOB_ID\"" "$sr_state/submission.$sr_submission" || return
    if [[ $was_cancelled ]]; then date +%s >"$sr_state/cancelled"; fi
}

# The controller forgets an ended job after MinJobAge. Only accounting knows of it then.
handover::was_cancelled() {
    local state
    state=$(sr::insist squeue --noheader --states=all --jobs="$1" --format=%T 2>/dev/null)
    [[ $state ]] || state=$(timeout 20 sacct --noheader --parsable2 --allocations --jobs="$1" --format=State 2>/dev/null)
    [[ $state == CANCELLED* ]]
}

handover::dismiss_standby() { if [[ $sr_standby ]]; then sr::insist scancel "$sr_standby" >/dev/null; fi; }

handover::avoid() {
    local nodes others
    [[ $1 && $sr_source != slurm ]] || return 0 # Slurm itself keeps jobs off a node that is down.
    IFS=, read -ra nodes <<<"$sr_excluded"
    if ((${#nodes[@]} >= sr_max_excluded)); then
        sr_reason+="; restart.max_excluded is $sr_max_excluded"
        return 1
    fi
    if others=$(sr::insist sinfo --noheader --Node --partition="$SLURM_JOB_PARTITION" --format=%N) && [[ $others ]] &&
        (($(sort -u <<<"$others" | grep -cvxF "$(printf '%s\n' "$1" "${nodes[@]}")") < SLURM_JOB_NUM_NODES)); then
        sr_reason+="; the partition has too few other nodes"
        return 1
    fi
    sr_excluded+=${sr_excluded:+,}$1
}
