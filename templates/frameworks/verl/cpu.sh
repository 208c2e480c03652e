# shellcheck shell=bash
# ---- verl on CPUs. Each node runs one worker, which verl and Ray treat as a GPU.

verl::use_cpus() {
    sr_devices=1
    export VERL_USE_EXTERNAL_MODULES=slurmrun_verl_cpu${VERL_USE_EXTERNAL_MODULES:+,$VERL_USE_EXTERNAL_MODULES}
}

accelerator::kind() { echo GPU; }
