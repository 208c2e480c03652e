# shellcheck shell=bash
# ---- torchrun: one per node, with a static rendezvous.
# @needs runtime/command
# @ports torchrun listens on MASTER_PORT, and its workers on ports that they choose.

torchrun::start() {
    local -r sr_launcher="torchrun --nnodes $sr_node_count --nproc_per_node $((sr_devices ? sr_devices : 1))"
    sr::shell "$sr_launcher --node_rank $sr_rank --master_addr \"\$MASTER_ADDR\" --master_port \"\$MASTER_PORT\" $1" "${@:2}"
}

# torchrun exits with status 1 for any failure of a worker, and another node's may exit sooner. The logs show who was
# first.
launcher::find_first_failure() {
    local first
    first=$(cd -- "$sr_logs" && tail -v -c 200000 -- "$sr_stage".*.log 2>/dev/null |
        LC_ALL=C grep -aoE '^==> .* <==$|E[0-9]{4} [0-9:.]+ .*\] failed \(exitcode: -?[0-9]+' |
        awk '/^==> / { file = $2; next } { print $0, file }' | sort | head -n 1)
    if [[ $first =~ exitcode:\ (-?[0-9]+)\ .*\.([0-9]+)\.log$ ]]; then
        sr_exit_code=$((BASH_REMATCH[1] < 0 ? 128 - BASH_REMATCH[1] : BASH_REMATCH[1])) sr_failed_rank=${BASH_REMATCH[2]}
    fi
}
