# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- How an attempt ended, and how the run ends.
# sr_kind is what restart.when calls it; sr_source is who says so: the logs, Slurm, or this script.

outcome::reset() {
    sr_kind='' sr_source='' sr_cause='' sr_category='' sr_reason='' sr_exit_code='' sr_failed_node='' sr_evidence=''
}

# outcome::set KIND CAUSE CATEGORY REASON
outcome::set() { sr_kind=$1 sr_cause=$2 sr_category=$3 sr_reason=$4; }

outcome::verdict() { head -n 1 -- "$sr_notes/verdict" 2>/dev/null; }

outcome::describe_job() {
    sr_job=" $(sr::insist scontrol --oneliner show job "$SLURM_JOB_ID" 2>/dev/null) "
    sr_job=" ${sr_job#* UserId=}" # The name comes before this, and may hold anything.
}

# Steps may die of what Slurm does to the job before its signal reaches this shell, so Slurm is asked.
outcome::ask_slurm() {
    local said
    local -r was_stopping=$sr_stopping
    outcome::describe_job
    # The signal that has come meanwhile may have ended the question too.
    if [[ $sr_stopping != "$was_stopping" || ($sr_stopping && -z ${sr_job// /}) ]]; then outcome::describe_job; fi
    said=$(tail -c "+$((sr_slurm_log_size + 1))" -- "$sr_slurm_log" 2>/dev/null | grep -a "JOB $SLURM_JOB_ID ")
    if [[ $sr_job =~ \ Restarts=([0-9]+) ]] && ((BASH_REMATCH[1] > SLURM_RESTART_COUNT)); then sr_requeued=yes; fi
    if sr::exists "$sr_state/cancelled"; then
        outcome::set cancel cancelled scheduler ''
    elif [[ $sr_job =~ \ (Reason=TimeLimit|JobState=TIMEOUT)\  || ${said^^} == *'TIME LIMIT'* ]]; then
        outcome::set time time-limit scheduler 'the time limit was reached'
    elif [[ $sr_job =~ \ (Reason=NodeDown|JobState=NODE_FAIL)\  || ${said^^} == *'NODE FAIL'* ]]; then
        outcome::set node node-failure hardware 'a node failed'
        sr_failed_node=$(sr::ask timeout 5 sinfo --noheader --Node --states=down --nodes="$SLURM_JOB_NODELIST" --format=%N | head -n 1)
    elif [[ $sr_job =~ \ PreemptTime=[0-9] || ${said^^} == *PREEMPT* ]]; then
        outcome::set preempt preempted scheduler 'the job was preempted'
    elif [[ $sr_requeued ]]; then
        outcome::set preempt requeued scheduler 'the job was put back in the queue'
    elif [[ $sr_job =~ \ JobState=(COMPLETING|CANCELLED) || ($sr_stopping && $sr_job == *' JobState='*) ]]; then
        # Slurm has a reason for every other way in which it ends a job.
        outcome::set cancel cancelled scheduler ''
    elif [[ $sr_stopping ]]; then
        outcome::set stopped unknown scheduler 'Slurm is stopping the job, and does not say why'
    else
        return 1
    fi
    if [[ $sr_kind != node ]]; then sr_failed_node=''; fi
    sr_source=slurm sr_exit_code='' sr_evidence=${said%%$'\n'*}
}

outcome::read_logs() {
    local names
    # The nodes wait meanwhile, so this reads a gigabyte at most, until each log's share is down to a megabyte.
    local -r share=$((1024 / SLURM_JOB_NUM_NODES))
    diagnose::judge "$sr_logs" "$sr_stage" "$1" "$2" "$((share > 64 ? 64 : share > 1 ? share : 1))M"
    read -ra names <<<"$sr_names"
    if [[ $sr_cause_rank != - ]]; then sr_failed_node=${names[sr_cause_rank]}; fi
    # An NPU that will not start is its node's fault once; after that it is the image's.
    if [[ $sr_cause == npu-unavailable ]] && grep -q '"cause": "npu-unavailable"' "$sr_state/events"; then sr_category=user; fi
    case $sr_category in
    hardware) sr_kind=node ;;
    user) sr_kind=error ;;
    *) if [[ $2 == hang ]]; then sr_kind=hang; else sr_kind=crash; fi ;;
    esac
}

outcome::judge() {
    local first=${sr_failed_rank:--} cause reason
    if ! outcome::ask_slurm; then
        case $(outcome::verdict) in
        time) outcome::reset && outcome::set time time-limit scheduler 'the time limit is near' ;;
        total-time) outcome::reset && outcome::set total-time total-time scheduler 'restart.total_time is used up' ;;
        error\ *)
            read -r _ cause reason < <(outcome::verdict)
            outcome::reset && outcome::set error "$cause" user "$reason"
            ;;
        hang)
            outcome::reset
            sr_source=logs sr_reason="stage $sr_stage showed no sign of life" first=-
            outcome::read_logs - hang
            ;;
        *) if [[ $sr_source == logs ]]; then outcome::read_logs "$first" "$sr_exit_code"; fi ;;
        esac
        disk::reserve || disk::blame
    fi
    outcome::record "$first"
}

outcome::record() {
    : >"$sr_notes/stopped"
    sr::event stop attempt "$sr_attempt" stage "$sr_stage" cause "$sr_cause" category "$sr_category" \
        source "${sr_source:-script}" node "$sr_failed_node" first_rank "$1" exit_code "$sr_exit_code" \
        reason "$sr_reason" evidence "$sr_evidence" saved "$(stat -c %Y -- "$(checkpoints::progress_file)" 2>/dev/null)" \
        "${@:2}"
}

# An attempt with no record of its end lost its supervisor, which happens with the first node.
outcome::close_lost_attempt() {
    ! sr::exists "$sr_notes/stopped" || return
    sr_lost_at=$(stat -c %Y -- "$sr_logs"/* | sort -n | tail -n 1)
    sr_failed_node=$(head -n 1 -- "$sr_logs/nodes" 2>/dev/null) sr_stage=$(tail -n 1 -- "$sr_logs/stages" 2>/dev/null)
    outcome::set node node-failure hardware "the batch script was lost${sr_failed_node:+ with $sr_failed_node}"
    outcome::record - at "$sr_lost_at"
}

# The job ends, and the run does not.
outcome::leave() {
    sr_closed=yes
    trap '' TERM INT HUP
    disk::release
    sr::log "$1"
    sr::event requeued
    sr::hook upload::stop
    sr::hook notify::finish
    exit 1
}

outcome::give_up() {
    # Slurm has not said whether it will start the job again.
    if [[ $sr_kind == node && $sr_source == slurm && -z ${sr_job// /} ]]; then outcome::leave "$sr_reason"; fi
    case $sr_kind in
    cancel) outcome::end cancelled ;;
    time | total-time) outcome::end timeout ;;
    # Whether a preempted job runs again is for Slurm to say, so its secrets stay.
    preempt) outcome::leave "$sr_reason" ;;
    *) sr_exit_code=${sr_exit_code:-1} && outcome::end failed ;;
    esac
}

outcome::end() {
    sr::hook upload::finish "$1"
    local -r summary="$1${sr_reason:+: $sr_reason}"
    local is_recorded=yes
    sr_closed=yes
    trap '' TERM INT HUP
    disk::release
    sr::log "$summary"
    sr::event end state "$1" exit_code "$sr_exit_code" reason "$sr_reason" cause "$sr_cause" || is_recorded=''
    # Only now, since a job that is lost before that record starts again, and needs its secrets.
    : 2>/dev/null >"$sr_notes/stopped"
    rm -f -- "$sr_state"/secrets*
    if [[ $is_recorded ]]; then rm -f -- "$sr_workdir/active/${sr_run_dir##*/}"; fi
    sr::hook handover::dismiss_standby
    if [[ $1 == succeeded || $1 == cancelled ]]; then sr_event=end; else sr_event=failure; fi
    sr::hook notify::send "$sr_event" "$1" "$summary"
    sr::hook upload::in_time_left "$1"
    sr::hook notify::finish
    sr::hook code::thin
    [[ $is_recorded || $1 != failed ]] || disk::exit
    exit "${sr_exit_code:-1}"
}

outcome::on_exit() {
    [[ -z $sr_closed ]] || return
    sr_reason='the batch script stopped early' sr_exit_code=1
    outcome::end failed
}
