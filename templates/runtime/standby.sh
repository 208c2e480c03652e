# shellcheck shell=bash disable=SC2034,SC2154
# ---- Where jobs cannot be requeued, the next one waits in the queue from the start.

standby::submit() {
    handover::queue_successor "$sr_excluded" ||
        sr::log 'warning: Slurm took no standby job, so the run cannot outlive its first node'
}
