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

watchdog::run() {
    local -r sr_step_pid=$1
    local now before asked=''
    local -r tick=$((sr_hang_after == 0 ? 30 : sr_hang_after < 100 ? 1 : sr_hang_after > 1500 ? 30 : sr_hang_after / 50))
    trap 'kill $! 2>/dev/null; exit' TERM
    trap 'asked=yes' USR1
    sr::hook hang::begin
    while :; do
        printf -v before '%(%s)T' -1
        sr_pause=$tick
        sr::hook deadline::shorten_pause "$before"
        sleep "$sr_pause" &
        wait $! || kill $! 2>/dev/null
        printf -v now '%(%s)T' -1
        if [[ $asked ]]; then asked='' && sr::hook signal::warn; fi
        sr::hook deadline::check "$now"
        # A suspended job sleeps too, and its clock with it.
        sr::hook hang::check $((now - before > sr_pause + 1 ? sr_pause : now - before))
    done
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
