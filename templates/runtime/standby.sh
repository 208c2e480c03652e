# shellcheck shell=bash disable=SC2034,SC2154
# ---- Where jobs cannot be requeued, the next one waits in the queue from the start.

standby::submit() {
    handover::submit_standby "$(cut -d ' ' -f 6 "$sr_state/budget" 2>/dev/null)" ||
        sr::log 'warning: Slurm took no standby job, so the run cannot outlive its first node'
}
