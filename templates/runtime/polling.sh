# shellcheck shell=bash
# ---- Waiting for a file that another node writes.

# polling::pause TENTHS: sleeps for that many tenths of a second per 64 nodes, because every node polls.
polling::pause() {
    local -r tenths=$(($1 * ((sr_node_count + 63) / 64)))
    sleep "$((tenths / 10)).$((tenths % 10))"
}
