# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Transfers: each runs on the first node, outside the container, and is tried again after an outage.

# Kept in memory, as a cancelled run uploads after the file has gone.
storage::load_secrets() {
    local item
    [[ -e $sr_state/secrets ]] || return 0
    sr_storage_env=()
    while IFS= read -r -d '' item; do sr_storage_env+=("$item"); done <"$sr_state/secrets"
}

storage::with_secrets() {
    local sr_item
    for sr_item in "${sr_storage_env[@]}"; do export "${sr_item?}"; done
    "$@"
}

storage::stop() {
    local pids tenths=0
    read -d '' -ra pids < <(sr::with_descendants "$1")
    ((${#pids[@]})) || return 0
    # On TERM, rclone gives up the parts of an unfinished upload.
    kill "${pids[@]}"
    while ((tenths++ < 5)) && kill -0 "${pids[@]}"; do sleep 0.1; done
    kill -KILL "${pids[@]}"
} 2>/dev/null

# Like sr::run, but a job that is being stopped does not wait.
storage::run() {
    local sr_child
    "$@" </dev/null &
    sr_child=$!
    while [[ -z $sr_stopping ]] && kill -0 "$sr_child" 2>/dev/null; do wait "$sr_child"; done
    if [[ $sr_stopping ]]; then storage::stop "$sr_child"; fi
    wait "$sr_child" 2>/dev/null
}

# storage::try COMMAND...: on failure, sets sr_storage_error, and sr_storage_final if another try would end the same.
storage::try() {
    local -r sr_said=$sr_state/transfer.$BASHPID
    local sr_text sr_item
    storage::load_secrets
    sr_storage_error='' sr_storage_final=''
    if storage::run sr::after_host_setup storage::with_secrets "$@" >"$sr_said" 2>&1; then
        rm -f -- "$sr_said"
        return 0
    fi
    sr_text=$(sed -n 's/^slurmrun [0-9:]* error: //p' "$sr_said" | head -n 1)
    if [[ $sr_text ]]; then sr_storage_final=yes; else sr_text=$(grep -a . "$sr_said" | tail -n 1); fi
    rm -f -- "$sr_said"
    for sr_item in "${sr_storage_env[@]}"; do
        if [[ ${sr_item#*=} == ????* ]]; then sr_text=${sr_text//"${sr_item#*=}"/\$${sr_item%%=*}}; fi
    done
    if [[ $sr_stopping ]]; then sr_text='the job was stopped'; fi
    sr_storage_error=${sr_text:-it ended without a message}
    return 1
}

# storage::retry WHAT COMMAND...
storage::retry() {
    local -r sr_allowed=${sr_storage_patience:-${SLURMRUN_STORAGE_PATIENCE:-300}}
    local sr_pause=1 sr_spent=0 sr_from=$SECONDS
    until storage::try "${@:2}"; do
        # A try that ran for long was mostly making progress.
        sr_spent=$((sr_spent + (SECONDS - sr_from < 60 ? SECONDS - sr_from : 60)))
        [[ -z $sr_storage_final$sr_stopping ]] && ((sr_spent < sr_allowed)) || return 1
        sr::log "warning: $1 failed, and is tried again in $sr_pause s: $sr_storage_error"
        sr_from=$SECONDS
        storage::run sleep "$sr_pause" || return 1
        sr_pause=$((sr_pause < 15 ? sr_pause * 2 : 30))
    done
}

storage::need() {
    command -v "$1" >/dev/null || sr::die "$1 is not on the PATH of ${SLURMD_NODENAME:-this host}; host_setup can add it"
}
