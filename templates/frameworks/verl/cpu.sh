# shellcheck shell=bash disable=SC2034,SC2154
# ---- verl on CPUs.

# Each node runs one worker, which verl and Ray take for a GPU.
verl::use_cpus() {
    sr_devices=1 sr_ray_resource=GPU
    export VERL_USE_EXTERNAL_MODULES=slurmrun_verl_cpu${VERL_USE_EXTERNAL_MODULES:+,$VERL_USE_EXTERNAL_MODULES}
}
