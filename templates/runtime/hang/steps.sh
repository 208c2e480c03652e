# shellcheck shell=bash disable=SC2034,SC2154
# ---- A deadlocked Ray keeps printing, so of a known trainer's output only a new step is a sign of life.

signs::output_counts() {
    local step rank size
    for rank in 0 $((SLURM_JOB_NUM_NODES - 1)); do
        size=$(stat -c %s -- "$sr_logs/$sr_stage.$rank.log" 2>/dev/null)
        step+=$(tail -c "+$((sr_read_to[rank] + 1))" -- "$sr_logs/$sr_stage.$rank.log" 2>/dev/null |
            grep -aoE "$sr_step_pattern" | tail -n 1)
        sr_read_to[rank]=$size
    done
    [[ $step && $step != "$sr_seen_step" ]] && sr_seen_step=$step
}
