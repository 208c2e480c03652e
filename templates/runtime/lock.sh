# shellcheck shell=bash disable=SC2034,SC2154
# ---- Things that many runs need and one makes.

# lock::make_once PATH COMMAND...: runs the command, which must create PATH, unless another job does so first.
# A dead job's lock is not removed but outnumbered, so that two waiters cannot both break it.
lock::make_once() {
    local -r product=$1 lock=$sr_workdir/cache/locks/$2
    local number=0 waited=0 holder status
    shift 2
    mkdir -p -- "${lock%/*}" || batch::fail "cannot write to ${lock%/*}" || return
    until [[ -e $product ]] || sr::create "$lock.$number" "$SLURM_JOB_ID"; do
        [[ -z $sr_stopping ]] || return
        holder=$(cat -- "$lock.$number" 2>/dev/null)
        if ((waited % 15 == 0)) && [[ $holder ]] && lock::is_dead "$holder"; then
            number=$((number + 1))
            continue
        fi
        if ((waited++ == 0)); then sr::log "waiting for job $holder, which is making ${lock##*/}"; fi
        [[ $holder ]] || ((waited < 60)) || batch::fail "cannot take the lock $lock.$number" || return
        sr::run sleep 1
    done
    [[ -e $product ]] || "$@"
    status=$?
    if [[ -e $product ]]; then rm -f -- "$lock".[0-9]*; else rm -f -- "$lock.$number"; fi
    return "$status"
}

lock::is_dead() {
    local state
    [[ $1 != "$SLURM_JOB_ID" ]] || return 0
    if state=$(squeue --noheader --states=all --jobs="$1" --format=%T 2>&1); then
        [[ ! $state =~ RUNNING|SUSPENDED|COMPLETING ]]
    else
        [[ $state == *'Invalid job id'* ]]
    fi
}
