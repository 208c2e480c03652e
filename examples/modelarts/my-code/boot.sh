#!/bin/bash
# Written for ModelArts: it knows nothing of Slurm. It records the options that it would give torchrun.
set -eu
cd "$MA_JOB_DIR/my-code"
echo "--nnodes $MA_NUM_HOSTS --node_rank $VC_TASK_INDEX --nproc_per_node $MA_NUM_GPUS" \
    "--master_addr ${VC_WORKER_HOSTS%%,*}" >"/output_dir/$MA_TASK_NAME-$VC_TASK_INDEX.txt"
