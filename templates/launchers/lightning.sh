# shellcheck shell=bash
# ---- Lightning. torchrun starts it, and it must not mistake Slurm's one task per node for its own processes.

lightning::start() {
    # Lightning detects Slurm by these variables, and would then requeue the job itself on a signal.
    unset SLURM_NTASKS SLURM_NTASKS_PER_NODE
    export SLURM_JOB_NAME=interactive
    # Its hint to use srun would be wrong here.
    export PYTHONWARNINGS="ignore:The \`srun\` command is available${PYTHONWARNINGS:+,$PYTHONWARNINGS}"
    # Defaults for Trainer(), which refuses other numbers than torchrun's.
    export PL_TRAINER_NUM_NODES=${PL_TRAINER_NUM_NODES:-$sr_node_count}
    export PL_TRAINER_DEVICES=${PL_TRAINER_DEVICES:-$((sr_devices ? sr_devices : 1))}
    torchrun::start "$@"
}
