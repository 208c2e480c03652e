# shellcheck shell=bash disable=SC2034,SC2154
# ---- Lightning: started by torchrun, and kept from taking Slurm's one task a node for its processes.

lightning::start() {
    # By these Lightning finds Slurm, and would then requeue the job itself on a signal.
    unset SLURM_NTASKS SLURM_NTASKS_PER_NODE
    export SLURM_JOB_NAME=interactive
    # Its hint to use srun would be wrong here.
    export PYTHONWARNINGS="ignore:The \`srun\` command is available${PYTHONWARNINGS:+,$PYTHONWARNINGS}"
    # Defaults for Trainer(), which refuses a shape other than torchrun's.
    export PL_TRAINER_NUM_NODES=${PL_TRAINER_NUM_NODES:-$sr_node_count}
    export PL_TRAINER_DEVICES=${PL_TRAINER_DEVICES:-$((sr_devices ? sr_devices : 1))}
    torchrun::start "$@"
}
