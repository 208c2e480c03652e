# shellcheck shell=bash
# Lists the jobs of all users.

declare format finished user # The value of --Format, whether to list ended jobs too, and one user's name or nothing.

queue() {
    local options=() uid stderr
    need_slurm
    if [[ $finished ]]; then options+=(--states=all); fi
    if [[ $user ]]; then
        # Given an unknown name, squeue prints an error and then lists the jobs of all users.
        uid=$(id -u -- "$user" 2>/dev/null) || fail 0 "the cluster has no user named $user"
        options+=(--user="$uid")
    fi
    # Without SLURM_BITSTR_LEN, squeue truncates a long list of array tasks.
    { stderr=$(SLURM_BITSTR_LEN=0 sr::ask squeue --noheader --all --noconvert "${options[@]}" --Format="$format" 2>&1 >&3); } 3>&1 ||
        fail_no_answer "$stderr"
}
