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

# "DEVICE TEXT" for each fault. A chip has two rows; on an A3 its id is the second number of the second.
accelerator::check() {
    PATH=$PATH:/usr/local/bin:/usr/local/sbin timeout -k 1 30 npu-smi info 2>&1 | awk -F '|' '
        /dcmi (model initialized|module initialize) failed/ { print "-", $0 }
        /Process id/ { exit }
        $3 ~ /^ *[A-Za-z]+ *$/ && split($2, word, " ") > 1 && word[1] ~ /^[0-9]+$/ { id = word[1]; health = $3; gsub(/ /, "", health); next }
        health ~ /^(Alarm|Critical)$/ { if (split($2, word, " ") > 1) id = word[2]; print id, "npu-smi says NPU " id " is " health }
        { health = "" }'
}

# INDEX,UTILISATION,USED,TOTAL,TEMPERATURE,POWER,ERRORS; for each of the job's devices. Columns move between drivers,
# and memory is the last "used / total" of a chip's second row.
accelerator::sample() {
    local ids
    read -ra ids <<<"$sr_device_ids"
    PATH=$PATH:/usr/local/bin:/usr/local/sbin timeout -k 1 8 npu-smi info | awk -F '|' -v ours=",${ids[sr_rank]#-}," '
        function number(text) { return text ~ /^[0-9.]+$/ ? text : "" }
        /Process id/ { exit }
        $3 ~ /^ *[A-Za-z]+ *$/ && split($2, word, " ") > 1 && word[1] ~ /^[0-9]+$/ {
            id = word[1]; unwell = $3 !~ /OK/; split($4, top, " "); next
        }
        id != "" && NF > 4 && $2 ~ /^ *[0-9]/ {
            if (split($2, word, " ") > 1) id = word[2]
            gsub("/", " ", $4); last = split($4, low, " ")
            if (ours == ",," || index(ours, "," id ","))
                printf "%s,%s,%s,%s,%s,%s,%d;", id, number(low[1]), number(low[last - 1]), number(low[last]), number(top[2]), number(top[1]), unwell
            id = ""
        }'
}
