# shellcheck shell=bash
# ---- Where jobs cannot be requeued, a standby job waits in the queue from the start.

standby::submit() {
    handover::queue_successor "$sr_excluded" ||
        sr::log 'warning: Slurm refused the standby job, so the run ends if its first node fails'
}
