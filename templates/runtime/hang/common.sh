# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- A hang: training has shown no sign of life for too long.

hang::begin() {
    [[ $sr_stage == train ]] || return 0
    sr_quiet=0 sr_allowed=$((3 * sr_hang_after))
    hang::look
}

# hang::check SECONDS_PASSED
hang::check() {
    ((sr_allowed)) || return 0
    sr_quiet=$((sr_quiet + $1))
    ((sr_turns_off-- <= 0 || (sr_quiet > sr_allowed && !${#sr_told}))) || return 0
    hang::look
    if [[ $sr_sign ]]; then sr_quiet=0 sr_told=''; fi
    # Loading is I/O too, so that does not end the start-up's longer allowance.
    if [[ $sr_sign == life ]]; then sr_allowed=$sr_hang_after; fi
    if ((sr_quiet > sr_allowed)) && [[ -z $sr_told ]]; then sr_told=yes && hang::report "$sr_quiet"; fi
}

# Sets sr_sign to life, io or nothing, from what has changed since the last look.
hang::look() {
    local output saved io files
    : "${sr_watched:=$(checkpoints::progress_file)}"
    read -r output saved io files < <(find -H "$sr_logs/$sr_stage".*.log "$sr_notes"/io.* "$sr_state/heartbeat" \
        "$sr_output/checkpoints" "$sr_watched" -type f -printf '%s %T@ %H\n' 2>/dev/null | awk '
        /\/attempt-[0-9]+\/[^\/]*\.log$/ { output += $1; next }
        /\/attempt-[0-9]+\/io\.[0-9]+$/ { if ($2 > io) io = $2; next }
        $2 >= newest { newest = $2; saved = $2 "-" $1 }
        END { printf "%.0f x%s %s %d\n", output, saved, io ? io : 0, NR }')
    sr_sign=''
    if [[ $io != "${sr_seen_io:-0}" ]]; then sr_sign=io; fi
    if [[ $output != "${sr_seen_output:-0}" ]] && signs::output_counts; then sr_sign=life; fi
    if [[ $saved != "${sr_seen_saved:-$saved}" ]]; then sr_sign=life; fi
    sr_seen_output=$output sr_seen_saved=$saved sr_seen_io=$io
    # A checkpoint has files for every device, so a large job is looked at less often: 5,000 files a turn.
    sr_turns_off=$((files / 5000))
}

hang::report() {
    local -r message="no sign of life for $1 s"
    sr::log "$message; the processes' stacks go to $sr_logs/hang.*.txt"
    sr::event hang attempt "$sr_attempt" quiet "$1"
    sr::hook notify::send hang running "$message"
    sr::on_nodes stacks
    if restart::allows hang; then watchdog::stop_step hang; fi
}

stacks::main() {
    local pid file=$sr_logs/hang.$sr_rank.txt
    PATH=$(sr::after_host_setup stacks::print_path 3>&1 >/dev/null 2>&1)$PATH # py-spy may come with that.
    for pid in $(node::processes | sort -n); do stacks::of "$pid" >"$file.$pid" 2>&1 & done
    wait
    cat -- "$file".[0-9]* >"$file" 2>/dev/null
    rm -f -- "$file".[0-9]*
}

stacks::print_path() { echo "$PATH:" >&3; }

stacks::of() {
    local -r proc=/proc/$1
    local task
    echo "process $1 on $SLURMD_NODENAME, $(sed -n 's/^State:\s*//p' "$proc/status"): $(tr '\0\n' '  ' <"$proc/cmdline" | cut -c 1-200)"
    if [[ $(readlink "$proc/exe") == *python* ]] && command -v py-spy >/dev/null; then
        timeout 20 py-spy dump --nonblocking --pid "$1" | sed 's/^/    /'
    fi
    for task in "$proc"/task/*; do echo "    thread $(<"$task/comm") waits in $(<"$task/wchan")"; done | sort | uniq -c
    sed 's/^/    /' "$proc/stack" 2>/dev/null
}
