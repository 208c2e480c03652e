# shellcheck shell=bash
# ---- restart.signal asks the trainer to save and stop.
# @kills restart.signal is sent to those processes of the training that handle it.
# @needs launchers/processes

sr_signal=''  # restart.signal, such as USR1
sr_verdict='' # what the role --signal records if it reaches a process: the limit that ends the attempt, if any

# A trainer that was told to save and stop exits with status 0. The verdict shows that it has not finished.
signal::warn() {
    local verdict=''
    [[ $sr_stage == train ]] || return 0
    sr::log "sending SIG$sr_signal to the processes that handle it"
    if [[ $sr_limit == total-time ]] || restart::allows time; then verdict=$sr_limit; fi
    sr::on_nodes signal "sr_verdict=$verdict"
}

# A launcher such as torchrun does not pass the signal on. It dies of it, like any program without a handler. So the
# signal is sent directly to the processes that have a handler.
signal::main() {
    local root='' pid mask='' name='' pids=()
    local -r bit=$(($(kill -l "$sr_signal") - 1))
    read -r root 2>/dev/null <"$sr_attempt_state/$sr_stage.pid.$sr_rank" || return 0
    for pid in $(sr::with_descendants "$root"); do
        read -r name 2>/dev/null <"/proc/$pid/comm" || continue
        mask=$(sed -n 's/^SigCgt:\s*//p' "/proc/$pid/status") || continue
        [[ $pid != "$root" && ! $name =~ ^($sr_launcher_processes|$sr_launcher_clients)$ ]] || continue
        if ((16#${mask: -8} >> bit & 1)); then pids+=("$pid"); fi
    done
    ((${#pids[@]})) || return 0
    if [[ $sr_verdict ]]; then echo "$sr_verdict" >>"$sr_attempt_state/verdict"; fi
    kill -s "$sr_signal" "${pids[@]}" 2>/dev/null || :
}
