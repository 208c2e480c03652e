# shellcheck shell=bash disable=SC2034,SC2154
# ---- A full disk. The restart limits cannot be counted on one, so the run stops.

# Keeps room for the record of the run's end, and fails unless there is as much again.
disk::reserve() (
    trap '' TERM INT HUP
    head -c 32768 /dev/zero | sr::publish "$sr_state/reserve"
) 2>/dev/null

disk::release() { rm -f -- "$sr_state"/reserve*; }

disk::blame() {
    disk::release
    outcome::set disk disk-full user "cannot write to $sr_run_dir; is the disk full?"
    sr_source='' sr_failed_node=''
}

# Where nothing can be written, Slurm's record of this status tells the client why. It is the number of EDQUOT.
disk::exit() { exit 122; }
