# shellcheck shell=bash
# ---- What `slurmrun nodes --health` runs on a node for Ascend NPUs.

ascend::health() {
    section npu-smi bash -o pipefail -c "$(declare -f ascend::read_table); npu-smi info 2>&1 | ascend::read_table"
}
