# shellcheck shell=bash disable=SC2034,SC2154
# ---- TensorFlow: each node publishes a free port, and the first makes the list of them for TF_CONFIG.

tensorflow::run() {
    tensorflow::configure || return
    sr::shell "$@"
}

tensorflow::configure() {
    local -r note=$sr_notes/$sr_stage.port board=$sr_notes/$sr_stage.board
    # Nodes may share a host, and TensorFlow listens on all its addresses, so neighbours search different ranges.
    local -r from=$((30000 + sr_rank % 64 * 40))
    local workers
    sr::free_ports "$from" $((from + 40)) 1 "$SLURM_JOB_ID" >>"$note.$sr_rank" || return
    if ((sr_rank == 0)); then tensorflow::list_workers "$note" >>"$board" || return; fi
    until read -r workers <"$board"; do polling::pause 2; done
    export TF_CONFIG="{\"cluster\": {\"worker\": [$workers]}, \"task\": {\"type\": \"worker\", \"index\": $sr_rank}}"
}

tensorflow::list_workers() {
    local addresses rank port workers=''
    read -ra addresses <<<"$sr_addresses"
    for ((rank = 0; rank < sr_node_count; rank++)); do
        # <> creates the file, so NFS cannot answer from its cache that there is none.
        until read -r port <>"$1.$rank"; do sleep 0.2; done
        workers+=", \"${addresses[rank]}:$port\""
    done
    echo "${workers:2}"
}
