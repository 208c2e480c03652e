# shellcheck shell=bash disable=SC2154
# Every node, once for each of its partitions.

nodes() {
    local said
    need_slurm
    { said=$(sr::ask sinfo --noheader --all --Node --Format="$format" 2>&1 >&3); } 3>&1 ||
        fail 3 "Slurm does not answer: ${said##*$'\n'}"
}
