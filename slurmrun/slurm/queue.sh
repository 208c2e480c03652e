# shellcheck shell=bash disable=SC2154
# Everyone's jobs.

queue() {
    local options=() said
    need_slurm
    if [[ $finished ]]; then options+=(--states=all); fi
    if [[ $user ]]; then
        # squeue would complain of a name that it does not know, and then list everyone's jobs.
        said=$(id -u -- "$user" 2>/dev/null) || fail 0 "the cluster has no user named $user"
        options+=(--user="$said")
    fi
    # Without SLURM_BITSTR_LEN a long list of an array's tasks is cut.
    { said=$(SLURM_BITSTR_LEN=0 sr::ask squeue --noheader --all --noconvert "${options[@]}" --Format="$format" 2>&1 >&3); } 3>&1 ||
        fail 3 "Slurm does not answer: ${said##*$'\n'}"
}
