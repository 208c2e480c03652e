# shellcheck shell=bash
# ---- A full disk stops the run, because the restart counts cannot be saved.

# Reserves space for the record of the run's end. This fails unless the disk has that much space a second time.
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

# If nothing can be written, the client learns why from this exit status in Slurm. It is the number of EDQUOT.
disk::exit() { exit 122; }
