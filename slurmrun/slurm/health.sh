# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Asks nodes how they are. For each of `names`: a line that says how (step, job or none), the report, and NUL.

# "RS NAME STATUS", then what the tool printed. 127 is a tool that is absent, 124 and 137 one that stalled.
section() {
    local said
    said=$(timeout -k 1 20 "${@:2}" 2>&1 </dev/null)
    printf '\036%s %s\n%s\n' "$1" "$?" "${said:0:65536}"
}

# The last line for each device and code, so that a flood of one cannot hide another.
kernel_faults() {
    set -o pipefail
    dmesg | awk '
        match($0, /NVRM: Xid \([^)]*\): [0-9]+/) { last[substr($0, RSTART, RLENGTH)] = $0; next }
        /fallen off the bus/ { last["bus"] = $0 }
        END { for (key in last) print last[key]; if (!NR) exit 1 }'
}

# Runs on the node. It only reads: DCGM's watches are the site's to set.
examine() {
    eval "set --; $1" >/dev/null 2>&1 </dev/null
    set +eu
    PATH=$PATH:/usr/local/bin:/usr/local/sbin
    section nvidia-smi nvidia-smi --format=csv,noheader,nounits \
        --query-gpu=index,name,temperature.gpu,ecc.errors.corrected.volatile.total,ecc.errors.uncorrected.volatile.total
    section npu-smi npu-smi info
    section dcgmi dcgmi health -g 0 -c
    section dmesg bash -c "$(declare -f kernel_faults); kernel_faults"
}

probe() {
    local -r node=${names[$1]}
    local options
    if [[ ${job_on[$node]} ]]; then
        echo step
        options=(--jobid="${job_on[$node]}" --overlap --mem=0)
    elif [[ ${partitions[$1]} ]]; then
        echo job
        options=(--immediate=5 --time=2 --mem=256M --partition="${partitions[$1]}" "${job_options[@]}")
        if [[ ${devices[$1]} ]]; then options+=(--gres="${devices[$1]}"); fi
    else
        echo none
        return
    fi
    timeout -k 5 110 srun "${options[@]}" --quiet --job-name="$label" --export=ALL --chdir=/ --nodes=1 --ntasks=1 \
        --nodelist="$node" bash -c "$(declare -f section kernel_faults examine)"$'\n''examine "$1"' health "$host_setup"
}

health() {
    local -A job_on=()
    local said job hosts name index
    need_slurm
    said=$(sr::ask squeue --noheader --all --user="$UID" --states=RUNNING --format='%A %N %.15j' 2>&1) ||
        fail 3 "Slurm does not answer: ${said##*$'\n'}"
    while read -r job hosts name; do
        [[ $job =~ ^[0-9]+$ && $name != slurmrun-health ]] || continue
        if [[ $hosts == *[[,]* ]]; then hosts=$(scontrol show hostnames "$hosts"); fi
        for name in $hosts; do job_on[$name]=$job; done
    done <<<"$said"
    label=slurmrun-health-$$-$RANDOM
    reports=$(mktemp -d) || fail 2 'cannot make a temporary folder on the login node'
    trap 'scancel --quiet --user="$UID" --name="$label" 2>/dev/null; rm -rf -- "$reports"' EXIT
    for index in "${!names[@]}"; do
        probe "$index" >"$reports/$index" 2>&1 </dev/null &
        # The controller is spared a whole cluster's probes at once.
        if ((index % 32 == 31)); then wait; fi
    done
    wait
    # srun returns a moment before its job has left the queue.
    for index in {1..20}; do
        [[ $(squeue --noheader --all --user="$UID" --name="$label" --format=%A 2>/dev/null) ]] || break
        sleep 0.25
    done
    for index in "${!names[@]}"; do tr -d '\0' <"$reports/$index" && printf '\0'; done
}
