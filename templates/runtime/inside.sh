# shellcheck shell=bash disable=SC2034,SC2154
# ---- Inside the container, if there is one: sets the environment last, and runs the stage.

inside::main() {
    local sr_secret sr_list
    trap : USR1 USR2
    echo $$ >"$sr_notes/$sr_stage.pid.$sr_rank"
    read -ra sr_list <<<"$sr_interfaces"
    sr_interface=${sr_list[sr_rank]#-}
    read -ra sr_list <<<"$sr_addresses"
    sr_address=${sr_list[sr_rank]} sr_node_count=1
    if [[ $sr_all_nodes ]]; then sr_node_count=${#sr_list[@]}; fi
    sr::hook accelerator::environment
    export SLURMRUN_RUN_DIR=$sr_run_dir SLURMRUN_OUTPUT_DIR=$sr_output SLURMRUN_MODEL_DIR=$sr_model \
        SLURMRUN_DATASET_DIR=$sr_dataset SLURMRUN_ATTEMPT=$sr_attempt SLURMRUN_NODE_RANK=$sr_rank \
        SLURMRUN_NUM_NODES=$sr_node_count SLURMRUN_HEARTBEAT_FILE=$sr_state/heartbeat \
        MASTER_ADDR=${sr_addresses%% *} MASTER_PORT=$sr_port
    if [[ $sr_checkpoint_every ]]; then export SLURMRUN_CHECKPOINT_EVERY=$sr_checkpoint_every; fi
    # Left alone, Gloo takes the interface of the host's name, which is often loopback.
    if [[ $sr_interface ]]; then export GLOO_SOCKET_IFNAME=${GLOO_SOCKET_IFNAME:-$sr_interface}; fi
    if ((${#sr_secrets[@]})) || [[ -e $sr_state/secrets ]]; then
        while IFS= read -r -d '' sr_secret; do export "${sr_secret?}"; done <"$sr_state/secrets"
    fi
    ulimit -n "$(ulimit -H -n)" 2>/dev/null
    cd -- "${sr_code:-$sr_output}" || sr::die "cannot enter ${sr_code:-$sr_output}"
    sr::hook modelarts::environment
    job::environment
    if sr::has job::setup; then job::setup inside::run_stage "$@"; else inside::run_stage "$@"; fi
}

inside::run_stage() {
    sr::hook "environment::$sr_stage"
    sr::hook modules::environment
    "${1:-stage::$sr_stage}"
}
