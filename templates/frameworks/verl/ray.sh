# shellcheck shell=bash
# ---- verl on Ray.

verl::train() {
    verl::need_checkpoint
    # verl reserves CPUs in Ray, and waits forever if Ray has too few.
    if ((sr_node_cpus < 5 * sr_devices + 10)); then sr_node_cpus=$((5 * sr_devices + 10)); fi
    ray::run "$@"
}
