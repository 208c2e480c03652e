# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- restart.signal: asks the trainer to save and stop.

# Status 0 from a trainer that has been told to save and stop does not mean that it has finished.
signal::warn() {
    [[ $sr_stage == train ]] || return 0
    sr::log "sending SIG$sr_signal to the processes that handle it"
    sr_limit_in_force=''
    if [[ $sr_limit == total-time ]] || restart::allows time; then sr_limit_in_force=$sr_limit; fi
    sr::on_nodes signal "sr_verdict=$sr_limit_in_force"
}

# torchrun does not pass the signal on, and dies of it, as does any program without a handler. So it goes straight
# to those processes that have one.
signal::main() {
    local root pid mask name pids=()
    local -r bit=$(($(kill -l "$sr_signal") - 1))
    read -r root 2>/dev/null <"$sr_notes/$sr_stage.pid.$sr_rank" || return 0
    for pid in $(sr::with_descendants "$root"); do
        read -r name 2>/dev/null <"/proc/$pid/comm" && mask=$(sed -n 's/^SigCgt:\s*//p' "/proc/$pid/status") || continue
        [[ $pid != "$root" && ! $name =~ ^(pt_elastic|torchrun|ray|raylet|gcs_server|mpirun|orted|prted)$ ]] || continue
        if ((16#${mask: -8} >> bit & 1)); then pids+=("$pid"); fi
    done
    ((${#pids[@]})) || return 0
    if [[ $sr_verdict ]]; then echo "$sr_verdict" >>"$sr_notes/verdict"; fi
    kill -s "$sr_signal" "${pids[@]}" 2>/dev/null || :
}
