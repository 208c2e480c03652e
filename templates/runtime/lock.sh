# shellcheck shell=bash disable=SC2034,SC2154
# ---- Things that many runs need and one makes.

# lock::make_once PATH NAME COMMAND...: runs the command, which must create PATH, unless another job does so first.
# A dead job's lock is not removed but outnumbered, so that two waiters cannot both break it.
lock::make_once() {
    local -r product=$1 lock=$sr_workdir/cache/locks/$2
    local number=0 waited=0 misses=0 holder status
    shift 2
    mkdir -p -- "${lock%/*}" || batch::fail "cannot write to ${lock%/*}" || return
    until sr::exists "$product" || sr::create "$lock.$number" "$SLURM_JOB_ID ${SLURM_RESTART_COUNT:-0}"; do
        [[ -z $sr_stopping ]] || return
        sr::refresh "${lock%/*}"
        holder=$(cat -- "$lock.$number" 2>/dev/null)
        if [[ -z $holder ]]; then
            if ((++misses == 60)); then # Its maker died before it had written its name, or there is no room for ours.
                [[ -e $lock.$number ]] || batch::fail "cannot take the lock $lock.$number; is the disk full?" || return
                number=$((number + 1)) misses=0
            fi
        elif ((waited % 15 == 0)) && lock::is_dead "$holder"; then
            number=$((number + 1))
            continue
        else
            misses=0
            if ((waited++ == 0)); then sr::log "waiting for job ${holder% *}, which is making ${lock##*/}"; fi
        fi
        sr::run sleep 1
    done
    sr::exists "$product" || "$@"
    status=$?
    if [[ -e $product ]]; then rm -f -- "$lock".[0-9]*; else rm -f -- "$lock.$number"; fi
    return "$status"
}

# A job that has been requeued since runs under the same id, and may itself be waiting for us.
lock::is_dead() {
    local job restarts answer
    read -r job restarts <<<"$1"
    [[ $job != "$SLURM_JOB_ID" ]] || return 0
    if ! answer=$(sr::ask squeue --noheader --states=all --jobs="$job" --Format=State:30,RestartCnt:10 2>&1); then
        [[ $answer == *'Invalid job id'* ]]
    elif [[ $answer =~ (RUNNING|SUSPENDED|STOPPED|SIGNALING)\ +([0-9]+) ]]; then
        ((BASH_REMATCH[2] > restarts))
    else
        [[ ! $answer =~ COMPLETING|CONFIGURING|RESIZING ]]
    fi
}
