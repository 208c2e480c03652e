# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Helpers, and the entry point of the script's roles.

sr::log() { printf 'slurmrun %(%H:%M:%S)T %s\n' -1 "$*" >&2; }

sr::die() {
    sr::log "error: $*"
    exit 1
}

sr::has() { declare -F "$1" >/dev/null; }

# Calls a function that only some scripts have.
sr::hook() { if sr::has "$1"; then "$@"; fi; }

sr::need_path() { [[ -e $1 ]] || sr::die "the $2 is missing: there is no $1 on $SLURMD_NODENAME"; }

sr::after_host_setup() { if sr::has job::host_setup; then job::host_setup "$@"; else "$@"; fi; }

# Calls a function at this shell's exit, ahead of any trap that the user's setup has set. It sees sr_exit_status.
sr::at_exit() {
    # A subshell would be shown its parent's trap, which is not its own to run.
    if ((BASHPID == $$)); then eval "set -- \"\$1\" $(trap -p EXIT)"; fi
    # shellcheck disable=SC2064  # Both are fixed now.
    [[ $4 == *"sr::on_exit $1"* ]] || trap "sr::on_exit $1; $4" EXIT
}

sr::on_exit() {
    local -r sr_exit_status=$?
    set +eux
    "$1"
    return "$sr_exit_status"
}

# Prints Slurm's answer, and asks again while there is none. A job that is being stopped has time for two tries.
sr::insist() {
    local answer pause
    for pause in 1 2 4 8 0; do
        if answer=$(sr::ask timeout 20 "$@" 2>&1); then printf '%s\n' "$answer" && return; fi
        [[ ! $answer =~ Invalid\ job\ id|no\ longer\ pending ]] && ! ((${#sr_stopping} && pause > 1)) || break
        sleep "$pause"
    done
    printf '%s\n' "$answer" >&2
    return 1
}

sr::publish() { cat >"$1.$$.tmp" && mv -f -- "$1.$$.tmp" "$1"; }

sr::json() {
    local text=${1//\\/\\\\}
    text=${text//\"/\\\"}
    text=${text//[[:cntrl:]]/ }
    printf '"%s"' "$text"
}

# sr::event KIND [KEY VALUE]...
sr::event() {
    local line
    printf -v line '{"t": %(%s)T, "event": "%s", "submission": %d, "job": "%s"' -1 "$1" "$sr_submission" "$SLURM_JOB_ID"
    shift
    while (($#)); do
        line+=", \"$1\": $(sr::json "$2")"
        shift 2
    done
    printf '%s}\n' "$line" >>"$sr_state/events"
}

# Waits for a child through any number of trapped signals.
sr::await() {
    while kill -0 "$1" 2>/dev/null; do wait "$1"; done
    wait "$1"
}

# Runs a long command so that traps are served meanwhile.
sr::run() {
    "$@" &
    sr::await $!
}

# The live processes among these, and all below them.
sr::with_descendants() {
    cat /proc/[0-9]*/stat 2>/dev/null | awk -v roots="$1" '
        { pid = $1; sub(/.*\) /, ""); if ($1 != "Z") parent[pid] = $2 }
        END {
            for (i = split(roots, list); i > 0; i--) ours[list[i]]
            for (pid in parent) for (up = pid; up in parent; up = parent[up]) if (up in ours) { print pid; break }
        }'
}

# sr::free_ports FROM TO COUNT: the first of COUNT adjacent ports that nothing on this node uses.
sr::free_ports() {
    local -r from=$1 count=$3 blocks=$((($2 - $1) / $3))
    local -A used=()
    local port block offset
    while read -r port; do
        port=$((16#$port))
        if ((port >= from)); then used[$(((port - from) / count))]=1; fi
    done < <(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$2 ~ /:/ { sub(/.*:/, "", $2); print $2 }')
    for ((offset = 0; offset < blocks; offset++)); do
        block=$(((${4:-$RANDOM} + offset) % blocks))
        [[ ${used[$block]} ]] || break
    done
    echo $((from + block * count))
}

sr::locate() {
    sr_output='' sr_code=''
    job::settings
    sr_state=$sr_run_dir/state
    sr_logs=$sr_run_dir/logs/attempt-$sr_attempt
    sr_notes=$sr_state/attempt-$sr_attempt
    sr_output=${sr_output:-$sr_run_dir/output}
    if [[ -L $sr_run_dir/snapshot || -d $sr_run_dir/code ]]; then sr_code=$sr_run_dir/code; fi
    sr::hook download::locate
    sr::hook example::locate
}

# The command that starts this script in another role. Values travel as arguments, which no image can override.
sr::role_command() {
    local name
    sr_role=(bash "$sr_run_dir/job.sbatch" "--$1")
    for name in sr_home sr_run_dir sr_attempt sr_stage sr_node_cpus sr_addresses sr_interfaces sr_port \
        sr_device_ids sr_checkpoint sr_image_file sr_rank sr_warn_at sr_limit sr_kill_wait \
        "${sr_shared_stages[@]/#/sr_shared_}"; do
        if [[ ${!name} ]]; then sr_role+=("$name=${!name}"); fi
    done
}

sr::main() {
    ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402)) || { echo 'slurmrun needs bash 4.2 or newer' >&2 && exit 1; }
    if [[ $1 != --* ]]; then
        batch::main "$@"
        exit
    fi
    local -r sr_role_name=${1#--}
    local sr_setting
    for sr_setting in "${@:2}"; do printf -v "${sr_setting%%=*}" %s "${sr_setting#*=}"; done
    if [[ $sr_run_dir ]]; then sr::refresh "$sr_run_dir" "$sr_run_dir"/{state,logs}; fi
    sr::locate
    job::stage_settings "$sr_stage"
    sr_rank=${sr_rank:-$SLURM_PROCID}
    "$sr_role_name::main"
}
