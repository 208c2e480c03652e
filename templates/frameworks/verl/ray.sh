# shellcheck shell=bash disable=SC2034,SC2154
# ---- verl on Ray.

verl::train() {
    verl::need_checkpoint
    # verl reserves CPUs in Ray's books, and waits for ever when too few are there.
    if ((sr_node_cpus < 5 * sr_devices + 10)); then sr_node_cpus=$((5 * sr_devices + 10)); fi
    ray::run "$@"
}
