# shellcheck shell=bash
# ---- Locks, for a result that many runs need and only one of them should make.
# @slurm squeue, to see whether the job that holds a lock is still running.
# @writes WORKDIR/cache/, for results that runs share, and their locks.

# lock::make_once PATH NAME COMMAND...: runs the command, which must create PATH, unless another job does so first.
# A dead job's lock is not removed. The next lock has a higher number, so two waiting jobs cannot both take over.
lock::make_once() {
    local -r product=$1 lock=$sr_workdir/cache/locks/$2
    local number=0 waited=0 misses=0 holder='' status=0
    shift 2
    mkdir -p -- "${lock%/*}" || batch::fail "cannot write to ${lock%/*}" || return
    until sr::exists "$product" || sr::create "$lock.$number" "$sr_job_id $sr_requeues"; do
        [[ -z $sr_stopping ]] || return
        sr::refresh "${lock%/*}"
        holder=$(cat -- "$lock.$number" 2>/dev/null)
        if [[ -z $holder ]]; then
            if ((++misses == 60)); then # The holder died before it wrote its id, or the disk has no room for ours.
                [[ -e $lock.$number ]] || batch::fail "cannot take the lock $lock.$number; is the disk full?" || return
                number=$((number + 1)) misses=0
            fi
        elif ((waited % 15 == 0)) && lock::is_dead "$holder"; then
            number=$((number + 1))
            continue
        else
            misses=0
            if ((waited++ == 0)); then sr::log "waiting for job ${holder% *}, which is creating ${lock##*/}"; fi
        fi
        sr::run sleep 1
    done
    sr::exists "$product" || "$@"
    status=$?
    if [[ -e $product ]]; then rm -f -- "$lock".[0-9]*; else rm -f -- "$lock.$number"; fi
    return "$status"
}

# lock::is_dead "JOB RESTARTS". A job that was requeued since then has the same id, and may be waiting for this job.
lock::is_dead() {
    local job='' restarts=0 answer=''
    read -r job restarts <<<"$1"
    [[ $job != "$sr_job_id" ]] || return 0
    if ! answer=$(sr::ask squeue --noheader --states=all --jobs="$job" --Format=State:30,RestartCnt:10 2>&1); then
        [[ $answer == *'Invalid job id'* ]]
    elif [[ $answer =~ (RUNNING|SUSPENDED|STOPPED|SIGNALING)\ +([0-9]+) ]]; then
        ((BASH_REMATCH[2] > restarts))
    else
        [[ ! $answer =~ COMPLETING|CONFIGURING|RESIZING ]]
    fi
}
