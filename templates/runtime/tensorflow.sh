# shellcheck shell=bash disable=SC2034,SC2154
# ---- TensorFlow: each node publishes a free port, and all build the same TF_CONFIG from them.

tensorflow::run() {
    tensorflow::configure || return
    sr::shell "$@"
}

tensorflow::configure() {
    local -r note=$sr_notes/$sr_stage.port
    # Nodes may share a host, and TensorFlow listens on all its addresses, so neighbours search different ranges.
    local -r from=$((30000 + sr_rank % 64 * 40))
    local addresses rank port workers=''
    read -ra addresses <<<"$sr_addresses"
    sr::free_ports "$from" $((from + 40)) 1 "$SLURM_JOB_ID" >>"$note.$sr_rank" || return
    for ((rank = 0; rank < sr_node_count; rank++)); do
        # <> creates the file, so NFS cannot answer from its cache that there is none.
        until read -r port <>"$note.$rank"; do sleep 0.2; done
        workers+="${workers:+, }\"${addresses[rank]}:$port\""
    done
    export TF_CONFIG="{\"cluster\": {\"worker\": [$workers]}, \"task\": {\"type\": \"worker\", \"index\": $sr_rank}}"
}
