# shellcheck shell=bash
# Reports what Slurm allows a job: the nodes, the partitions, and the limits of QOSs and associations.

declare sinfo_format qos_format association_format # The columns that sinfo.py and limits.py parse.

limit_facts() {
    local -r unanswered='slurmrun: no answer'
    local config node_text partition_text output
    # These three commands run in parallel.
    exec 8< <(sr::ask sinfo --noheader --all --Node --Format="$sinfo_format" 2>&1 || echo "$unanswered")
    exec 9< <(sr::ask scontrol --all --oneliner show partition 2>&1 || echo "$unanswered")
    config=$(sr::ask scontrol show config 2>&1) || fail_no_answer "$config"
    # This text can be long, and `read` takes one byte at a time from a pipe.
    node_text=$(cat <&8)$'\n'
    IFS= read -r -d '' partition_text <&9
    exec 8<&- 9<&-
    if [[ $node_text$partition_text != *"$unanswered"* ]]; then fact nodes "$node_text" && fact partitions "$partition_text"; fi
    if [[ $config =~ JobSubmitPlugins\ *=\ *([a-z][^$'\n']*) ]]; then fact submit_plugins "${BASH_REMATCH[1]}"; fi
    if [[ $config =~ AccountingStorageEnforce\ *=\ *([^$'\n']*associations[^$'\n']*) ]]; then
        fact enforced "${BASH_REMATCH[1]}"
        output=$(sr::ask timeout 10 sacctmgr -nP show qos format="$qos_format" 2>/dev/null) && fact qos "$output"
        output=$(sr::ask timeout 10 sacctmgr -nP show association user="$(id -un)" format="$association_format" 2>/dev/null) &&
            fact associations "$output"
    fi
}
