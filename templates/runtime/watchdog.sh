# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Beside each step: notices a hang and the nearing time limit. While all is well it reads files only.

watchdog::start() {
    watchdog::run "$1" &
    sr_watchdog=$!
}

watchdog::stop() {
    kill "$sr_watchdog" 2>/dev/null
    sr::await "$sr_watchdog"
    sr_watchdog=''
}

# Sets when to warn the trainer, when to stop it, and which limit that is for.
watchdog::read_deadline() {
    local end='' lead=$sr_warn_before
    sr_limit=time sr_warn_at='' sr_stop_at=''
    if restart::allows time &&
        [[ $(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format='%S %e %l') =~ ^([0-9]+)\ ([0-9]+)\ [0-9] ]]; then
        end=${BASH_REMATCH[2]}
        : "${lead:=$(((end - BASH_REMATCH[1]) / 4 < 900 ? (end - BASH_REMATCH[1]) / 4 : 900))}"
    fi
    if ((sr_total_time)) && ((${end:-0} == 0 || sr_began + sr_total_time - sr_used <= end)); then
        sr_limit=total-time end=$((sr_began + sr_total_time - sr_used))
        : "${lead:=900}"
        lead=$((lead < sr_total_time / 10 ? lead : sr_total_time / 10))
    fi
    if [[ $end ]]; then sr_warn_at=$((end - lead)) sr_stop_at=$((end - (lead < 90 ? lead / 3 : 30))); fi
}

watchdog::run() {
    local -r sr_step_pid=$1
    local now before pause quiet=0 allowed=$((3 * sr_hang_after)) warned='' told='' asked=''
    local -r tick=$((sr_hang_after == 0 ? 30 : sr_hang_after < 100 ? 1 : sr_hang_after > 1500 ? 30 : sr_hang_after / 50))
    trap 'kill $! 2>/dev/null; exit' TERM
    trap 'asked=yes' USR1
    if [[ $sr_stage == train ]] && ((sr_hang_after)); then watchdog::look; else allowed=0; fi
    while :; do
        printf -v before '%(%s)T' -1
        pause=$tick
        for now in $sr_warn_at $sr_stop_at; do
            if ((now >= before && now - before < pause)); then pause=$((now > before ? now - before : 1)); fi
        done
        sleep "$pause" &
        wait $! || kill $! 2>/dev/null
        printf -v now '%(%s)T' -1
        if [[ $asked ]]; then asked='' && watchdog::warn; fi
        if [[ $sr_warn_at ]] && ((now >= (${#warned} ? sr_stop_at : sr_warn_at))); then
            watchdog::read_deadline # An administrator, or a suspension, may have moved it.
            if [[ $sr_warn_at ]] && ((now >= sr_stop_at)); then
                watchdog::stop_step "$sr_limit"
            elif [[ $sr_warn_at && -z $warned ]] && ((now >= sr_warn_at)); then
                warned=yes && watchdog::warn
            fi
        fi
        ((allowed)) || continue
        # A suspended job sleeps too, and its clock with it.
        quiet=$((quiet + (now - before > pause + 1 ? pause : now - before)))
        watchdog::look
        if [[ $sr_sign ]]; then quiet=0 told=''; fi
        # Loading is I/O too, so that does not end the start-up's longer allowance.
        if [[ $sr_sign == life ]]; then allowed=$sr_hang_after; fi
        if ((quiet > allowed)) && [[ -z $told ]]; then told=yes && watchdog::report_hang "$quiet"; fi
    done
}

# Sets sr_sign to life, io or nothing, from what has changed since the last look.
watchdog::look() {
    local output saved io
    : "${sr_watched:=$(checkpoints::progress_file)}"
    read -r output saved io < <(find -H "$sr_logs/$sr_stage".*.log "$sr_notes"/io.* "$sr_state/heartbeat" \
        "$sr_output/checkpoints" "$sr_watched" -type f -printf '%s %T@ %H\n' 2>/dev/null | awk '
        /\/attempt-[0-9]+\/[^\/]*\.log$/ { output += $1; next }
        /\/attempt-[0-9]+\/io\.[0-9]+$/ { if ($2 > io) io = $2; next }
        $2 >= newest { newest = $2; saved = $2 "-" $1 }
        END { printf "%.0f x%s %s\n", output, saved, io ? io : 0 }')
    sr_sign=''
    if [[ $io != "${sr_seen_io:-0}" ]]; then sr_sign=io; fi
    if [[ $output != "${sr_seen_output:-0}" ]] && watchdog::output_counts; then sr_sign=life; fi
    if [[ $saved != "${sr_seen_saved:-$saved}" ]]; then sr_sign=life; fi
    sr_seen_output=$output sr_seen_saved=$saved sr_seen_io=$io
}

# A deadlocked Ray keeps printing, so for a known trainer only a new step counts.
watchdog::output_counts() {
    local step rank size
    if [[ -z $sr_step_pattern ]]; then
        [[ $sr_has_spoken ]] || grep -qsav '^slurmrun' -- "$sr_logs/$sr_stage".*.log && sr_has_spoken=yes
        return
    fi
    for rank in 0 $((SLURM_JOB_NUM_NODES - 1)); do
        size=$(stat -c %s -- "$sr_logs/$sr_stage.$rank.log" 2>/dev/null)
        step+=$(tail -c "+$((sr_read_to[rank] + 1))" -- "$sr_logs/$sr_stage.$rank.log" 2>/dev/null |
            grep -aoE "$sr_step_pattern" | tail -n 1)
        sr_read_to[rank]=$size
    done
    [[ $step && $step != "$sr_seen_step" ]] && sr_seen_step=$step
}

watchdog::report_hang() {
    local -r message="no sign of life for $1 s"
    sr::log "$message; the processes' stacks go to $sr_logs/hang.*.txt"
    sr::event hang attempt "$sr_attempt" quiet "$1"
    sr::hook notify::send hang running "$message"
    sr::on_nodes stacks
    if restart::allows hang; then watchdog::stop_step hang; fi
}

# Status 0 from a trainer that has been told to save and stop does not mean that it has finished.
watchdog::warn() {
    [[ $sr_stage == train && $sr_signal ]] || return 0
    sr::log "sending SIG$sr_signal to the processes that handle it"
    sr_limit_in_force=''
    if [[ $sr_limit == total-time ]] || restart::allows time; then sr_limit_in_force=$sr_limit; fi
    sr::on_nodes signal "sr_verdict=$sr_limit_in_force"
}

watchdog::stop_step() {
    echo "$1" >>"$sr_notes/verdict"
    sr::on_nodes sweep
    sr::run sleep 5
    # srun is still waiting, so a node does not answer.
    # shellcheck disable=SC2046
    kill -KILL $(sr::with_descendants "$sr_step_pid") 2>/dev/null
    exit
}
