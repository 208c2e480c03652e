# shellcheck shell=bash
# ---- TensorFlow. Each node publishes a free port, and the first node collects them for TF_CONFIG.
# @ports TensorFlow listens on one port from 30000 to 32559 on each node.

tensorflow::run() {
    tensorflow::configure || return
    sr::shell "$@"
}

tensorflow::configure() {
    local -r port_file=$sr_attempt_state/$sr_stage.port status_file=$sr_attempt_state/$sr_stage.status
    # Nodes may share a host, and TensorFlow listens on all its addresses, so neighbours search different ranges.
    local -r from=$((30000 + sr_rank % 64 * 40))
    local workers=''
    sr::free_ports "$from" $((from + 40)) 1 "$sr_job_id" >>"$port_file.$sr_rank" || return
    if ((sr_rank == 0)); then tensorflow::list_workers "$port_file" >>"$status_file" || return; fi
    until read -r workers <"$status_file"; do polling::pause 2; done
    export TF_CONFIG="{\"cluster\": {\"worker\": [$workers]}, \"task\": {\"type\": \"worker\", \"index\": $sr_rank}}"
}

tensorflow::list_workers() {
    local rank port='' workers=''
    for ((rank = 0; rank < sr_node_count; rank++)); do
        # <> creates the file, so NFS cannot answer from its cache that there is none.
        until read -r port <>"$1.$rank"; do sleep 0.2; done
        workers+=", \"${sr_node_addresses[rank]-}:$port\""
    done
    echo "${workers:2}"
}
