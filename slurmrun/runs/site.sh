# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# The start of every remote command. The client sets the variables that no line here does.

so_far='' # what a command that fails half way has done

# The client turns the status into its error: 2 bad input, 3 unreachable, 4 refused, 5 no Slurm.
fail() {
    printf '%s\n' "$2$so_far" >&2
    exit "$1"
}

# fail_no_answer STDERR
fail_no_answer() { fail 3 "Slurm does not answer: ${1##*$'\n'}"; }

fact() { printf '%s\0%s\0' "$1" "$2"; }

now() { printf -v now '%(%s)T' -1; }

need_slurm() { command -v sbatch >/dev/null && command -v squeue >/dev/null || fail 5 'sbatch is not on PATH'; }

# What the caller's shell or an enclosing job has set must not steer Slurm's commands, nor reach a new job.
for name in "${!SLURM_@}" "${!SLURMD_@}" "${!SBATCH_@}" "${!SRUN_@}" "${!SALLOC_@}" "${!SQUEUE_@}" "${!SACCT_@}" \
    "${!SCANCEL_@}" "${!SINFO_@}" "${!SCONTROL_@}" SLURMRUN_NODE_TAG SLURMRUN_CHECKPOINT_EVERY; do
    case $name in
    SLURM_CONF | SLURM_CONF_SERVER | SLURM_JWT) ;;
    SLURM_JOB_ID) unset "$name" CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ASCEND_RT_VISIBLE_DEVICES ;;
    *) unset "$name" ;;
    esac
done

if [[ $workdir == '~'* ]]; then workdir=$HOME${workdir:1}; fi
runs=$workdir/runs
