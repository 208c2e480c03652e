# shellcheck shell=bash
# ---- What `slurmrun nodes --health` runs on a node for AMD GPUs.

amd::health() { section amd-smi bash -o pipefail -c "$(declare -f amd::read_gpus); amd::read_gpus 18"; }
