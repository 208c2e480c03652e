# shellcheck shell=bash disable=SC2154
# What the preflight needs to know of the cluster.

at_home() { if [[ $1 == '~'* ]]; then path=$HOME${1:1}; else path=$1; fi; }

# "WRITABLE FILE_SYSTEM FREE_BLOCKS BLOCK_SIZE" of the nearest folder that exists.
storage_at() {
    local path
    at_home "$1"
    until [[ -e $path ]]; do path=${path%/*} path=${path:-/}; done
    if [[ -d $path && -w $path ]]; then printf 'yes '; else printf 'no '; fi
    stat -f -c '%T %a %S' -- "$path"
}

facts() {
    local -r unanswered='slurmrun: no answer'
    local index path tool config nodes partitions answer
    need_slurm
    # These three are asked at once.
    exec 8< <(sr::ask sinfo --noheader --all --Node --Format="$sinfo_format" 2>&1 || echo "$unanswered")
    exec 9< <(sr::ask scontrol --all --oneliner show partition 2>&1 || echo "$unanswered")
    config=$(sr::ask scontrol show config 2>&1) || fail 3 "Slurm does not answer: ${config##*$'\n'}"
    # Not `read`, which takes a pipe a byte at a time.
    nodes=$(cat <&8)$'\n'
    IFS= read -r -d '' partitions <&9
    exec 8<&- 9<&-
    if [[ $nodes$partitions != *"$unanswered"* ]]; then fact nodes "$nodes" && fact partitions "$partitions"; fi
    if [[ $config =~ JobSubmitPlugins\ *=\ *([a-z][^$'\n']*) ]]; then fact submit_plugins "${BASH_REMATCH[1]}"; fi
    if [[ $config =~ AccountingStorageEnforce\ *=\ *([^$'\n']*associations[^$'\n']*) ]]; then
        fact enforced "${BASH_REMATCH[1]}"
        answer=$(sr::ask timeout 10 sacctmgr -nP show qos format="$qos_format" 2>/dev/null) && fact qos "$answer"
        answer=$(sr::ask timeout 10 sacctmgr -nP show association user="$(id -un)" format="$association_format" 2>/dev/null) &&
            fact associations "$answer"
    fi
    for index in "${!paths[@]}"; do
        at_home "${paths[index]}"
        if [[ ! -e $path ]] && ! sr::exists "$path"; then fact "missing ${paths[index]}" yes; elif [[ ! -r $path ]]; then fact "unreadable ${paths[index]}" yes; fi
    done
    for path in "${models[@]}"; do
        index=$path && at_home "$path"
        if [[ -f $path/config.json ]]; then fact "config $index" "$(head -c 262144 -- "$path/config.json" | tr -d '\0')"; fi
    done
    for index in "${stores[@]}"; do fact "storage $index" "$(storage_at "$index")"; done
    for tool in "${tools[@]}"; do
        if [[ $tool == pyxis ]]; then
            [[ $(srun --help 2>/dev/null) == *--container-image* ]]
        else
            command -v "$tool" >/dev/null
        fi || fact "absent $tool" yes
    done
    if [[ $directives ]] && ! answer=$(sbatch --test-only <<<"$directives" 2>&1); then
        [[ $answer =~ timed\ out|Zero\ Bytes|Unable\ to\ contact ]] || fact refusal "$answer"
    fi
    if [[ $id && -e $runs/$id/run.json ]]; then fact exists yes; fi
    fact end ''
}
