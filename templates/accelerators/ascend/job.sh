# shellcheck shell=bash disable=SC2034,SC2154
# ---- Ascend NPUs.

# Slurm sets no variable with a job's NPUs, and two jobs that both took the first ones would collide.
accelerator::find_devices() {
    local -A hosts_with=() ids=() lowest=()
    local job hosts ranges range list name names
    if ! job=$(sr::insist scontrol --details show job "$SLURM_JOB_ID"); then
        outcome::set crash step-refused scheduler 'Slurm did not say which NPUs are ours'
        return 1
    fi
    # Commands run once for each set of devices, and never for each node.
    while read -r hosts ranges; do
        hosts_with[$ranges]+=,$hosts
    done < <(printf '%s\n' "$job" | awk -v gres="$sr_gres" '$1 ~ /^Nodes=/ {
        for (rest = $0; match(rest, "[=,]" gres "(:[^(,]*)?(\\(null\\):[0-9]+)?\\(IDX:[0-9,-]+"); rest = substr(rest, RSTART + RLENGTH)) {
            found = substr(rest, RSTART, RLENGTH); sub(/.*IDX:/, "", found); print substr($1, 7), found
        } }')
    for ranges in "${!hosts_with[@]}"; do
        list='' hosts=${hosts_with[$ranges]#,}
        for range in ${ranges//,/ }; do list+=,$(seq -s , "${range%-*}" "${range#*-}"); done
        if [[ $hosts == *'['* ]]; then hosts=$(scontrol show hostnames "$hosts"); fi
        for name in ${hosts//,/ }; do ids[$name]+=$list; done
    done
    read -ra names <<<"$sr_names"
    sr_device_ids=''
    for name in "${names[@]}"; do
        # A job with the whole node is given all of them.
        list=${ids[$name]:-,}
        : "${lowest[$list]=$(tr , '\n' <<<"${list#,}" | sort -n | head -n "$sr_devices" | paste -sd ,)}"
        list=${lowest[$list]}
        [[ $list ]] || sr::log "warning: Slurm does not say which NPUs of $name are ours, so all are visible"
        sr_device_ids+="${list:--} "
    done
}

accelerator::environment() {
    local sr_ids
    sr_ray_resource=NPU
    ascend::source {/usr/local,"$sr_home"}/Ascend/{cann,ascend-toolkit}/set_env.sh ||
        sr::log "warning: CANN's set_env.sh is not under /usr/local/Ascend or ~/Ascend"
    ascend::source {/usr/local,"$sr_home"}/Ascend/nnal/atb/set_env.sh
    ascend::add_driver /usr/local/npu/driver
    read -ra sr_ids <<<"$sr_device_ids"
    if [[ ${sr_ids[sr_rank]#-} ]]; then export ASCEND_RT_VISIBLE_DEVICES=${sr_ids[sr_rank]}; fi
    if [[ $sr_interface ]]; then export HCCL_SOCKET_IFNAME=${HCCL_SOCKET_IFNAME:-=$sr_interface}; fi
    export ASCEND_PROCESS_LOG_PATH=$sr_logs/ascend.$sr_rank PATH=$PATH:/usr/local/bin:/usr/local/sbin
    command -v npu-smi >/dev/null || sr::log "warning: $SLURMD_NODENAME has no npu-smi"
}

# CANN's scripts and images know the driver only under /usr/local/Ascend.
ascend::add_driver() {
    if [[ -d $1/lib64 ]]; then
        export LD_LIBRARY_PATH=$1/lib64/driver:$1/lib64/common${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    fi
}

# Sources the first of these that exists, with no arguments, since the scripts parse theirs.
ascend::source() {
    local sr_script
    for sr_script; do
        [[ -r $sr_script ]] || continue
        set --
        # shellcheck source=/dev/null
        source "$sr_script"
        set +eu
        return 0
    done
    return 1
}

# ascend::chips SECONDS: the chips of this node, as ascend::read_table prints them.
ascend::chips() {
    PATH=$PATH:/usr/local/bin:/usr/local/sbin timeout -k 1 "$1" npu-smi info 2>&1 | ascend::read_table
}

# Prints "DEVICE TEXT" for each fault.
accelerator::check() {
    ascend::chips 30 | awk -F '\t' '
        /dcmi (model initialized|module initialize) failed/ { print "-", $0 }
        $1 == "chip" && $4 ~ /^(Alarm|Critical)$/ { print $2, "npu-smi says NPU " $2 " is " $4 }'
}

# Prints INDEX,UTILISATION,USED,TOTAL,TEMPERATURE,POWER,ERRORS; for each of the job's devices.
accelerator::sample() {
    local ids
    read -ra ids <<<"$sr_device_ids"
    ascend::chips 8 | awk -F '\t' -v ours=",${ids[sr_rank]#-}," '
        $1 == "chip" && (ours == ",," || index(ours, "," $2 ",")) {
            printf "%s,%s,%s,%s,%s,%s,%d;", $2, $5, $6, $7, $8, $9, $4 !~ /OK/
        }'
}
