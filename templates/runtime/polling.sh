# shellcheck shell=bash disable=SC2034,SC2154
# ---- Waiting for a file that another node writes.

# polling::pause TENTHS: every node does this, so the pause is as many times longer as there are 64 nodes.
polling::pause() {
    local -r tenths=$(($1 * ((sr_node_count + 63) / 64)))
    sleep "$((tenths / 10)).$((tenths % 10))"
}
