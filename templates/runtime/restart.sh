# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Whether to try again. The counts outlive an allocation, in state/budget; `slurmrun resume` clears them.

restart::allows() { [[ " $sr_when " == *" $1 "* || ($1 == crash && " $sr_when " == *' error '*) ]]; }

restart::save() {
    echo "$sr_streak $sr_attempts $sr_used $sr_began $sr_progress $sr_excluded" | sr::publish "$sr_state/budget"
}

# A step or a log line is no progress: only a newer checkpoint is.
restart::progress() {
    local -r file=$(checkpoints::progress_file)
    if sr::exists "$file" && [[ -f $file && -s $file ]] && (($(stat -Lc %s -- "$file") <= 1048576)); then
        cksum <"$file" | tr ' ' -
    else
        stat -Lc %s-%y -- "$file" 2>/dev/null | tr ' ' - | grep . || echo none
    fi
}

# Books an attempt that ended at the given time, and says whether the limits allow another.
restart::count() {
    sr_used=$((sr_used + ($1 > sr_began ? $1 - sr_began : 0))) sr_began=$1
    [[ $(restart::progress) == "$sr_progress" ]] || sr_streak=0
    [[ $sr_kind =~ ^(time|preempt|stopped)$ ]] || sr_streak=$((sr_streak + 1))
    restart::save
    if ((sr_streak > sr_max_restarts)); then
        sr_reason+="; restart.max is $sr_max_restarts, and as many restarts in a row made no progress"
    elif ((sr_attempts >= sr_max_attempts)); then
        sr_reason+="; restart.max_attempts is $sr_max_attempts"
    elif ((sr_total_time && sr_used >= sr_total_time)); then
        sr_kind=total-time sr_reason+='; restart.total_time is used up'
    else
        return 0
    fi
    if [[ $sr_kind == preempt ]]; then sr_kind=crash; fi
    return 1
}

restart::begin_attempt() {
    if read -r sr_streak sr_attempts sr_used sr_began sr_progress sr_excluded 2>/dev/null <"$sr_state/budget"; then
        if [[ $sr_lost_at ]]; then
            restart::count "$sr_lost_at" || outcome::give_up
            sr::hook notify::send restart running "restarting: $sr_reason"
        elif [[ -e $sr_state/given-up ]]; then
            read -r sr_cause sr_reason <"$sr_state/given-up"
            outcome::give_up
        elif ((sr_attempts >= sr_max_attempts)); then # The last job was killed before it could count its attempt.
            outcome::set crash unknown scheduler "restart.max_attempts is $sr_max_attempts"
            outcome::give_up
        fi
    else
        rm -f -- "$sr_state/given-up"
        sr_streak=0 sr_used=0 sr_attempts=0
    fi
    printf -v sr_began '%(%s)T' -1
    sr_attempts=$((sr_attempts + 1)) sr_progress=$(restart::progress) sr_lost_at=''
    restart::save
}

# Slurm has requeued the job, and will start it whatever the limits say.
restart::count_requeue() {
    if restart::count "$(printf '%(%s)T' -1)"; then
        sr::hook notify::send restart pending "back in the queue: $sr_reason"
    else
        echo "$sr_cause $sr_reason" >"$sr_state/given-up"
    fi
}

# Returns 0 to start again in this allocation, 1 to give up, and not at all if the run goes on in another.
restart::decide() {
    local move=''
    case $sr_kind in
    time | preempt) restart::allows "$sr_kind" && sr::has handover::go && move=yes ;;
    node)
        if restart::allows node && sr::has handover::avoid && handover::avoid "$sr_failed_node"; then
            move=yes
        else
            [[ $sr_source == logs ]] && restart::allows crash
        fi
        ;;
    *) restart::allows "$sr_kind" ;;
    esac && restart::count "$(printf '%(%s)T' -1)" || return 1
    if [[ $move ]]; then
        sr::hook notify::send restart pending "going on in a new allocation: $sr_reason"
        handover::go
        return 1
    fi
    sr::hook notify::send restart running "restarting: $sr_reason"
    restart::pause
}

restart::pause() {
    local seconds=$((sr_streak > 6 ? 300 : sr_streak > 1 ? 3 ** sr_streak / 3 : 0))
    if ((seconds < sr_release_time)); then seconds=$sr_release_time; fi
    sr::log "restart $sr_streak of $sr_max_restarts ($sr_cause), in $seconds s"
    sleep "$seconds" &
    wait $!
    kill $! 2>/dev/null
    # Slurm may have stepped in meanwhile.
    [[ $sr_stopping ]] || sr::exists "$sr_state/cancelled" || return 0
    outcome::reset
    outcome::ask_slurm
    batch::react
}
