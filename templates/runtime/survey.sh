# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Before an attempt: which node has which rank, address and devices.

# One task a node. CPUs are named because Slurm 22.05 and 23.02 do not pass them on to a step.
# --mem=0 lets it use the job's memory without taking that from other steps.
sr::srun() {
    local -r count=$1
    local placement=()
    shift
    if ((count < SLURM_JOB_NUM_NODES)); then placement=(--nodelist="${sr_names%% *}"); fi
    ${sr_patience:+timeout -k 5 "$sr_patience"} srun --overlap --export=ALL --input=none --chdir=/ --wait=0 --nodes="$count" --ntasks="$count" \
        --ntasks-per-node=1 --cpus-per-task="$sr_node_cpus" --mem=0 "${placement[@]}" "$@"
}

# Runs one of the script's short roles on the nodes of the current stage, beside it.
sr::on_nodes() {
    local sr_role count=1 sr_patience=60
    if [[ $sr_all_nodes ]]; then count=$SLURM_JOB_NUM_NODES; fi
    sr::role_command "$1"
    sr::srun "$count" "${sr_role[@]}" "${@:2}"
}

# A step cannot start while the controller restarts, nor until it has heard that the step before has ended.
sr::patiently() {
    local try size status
    for ((try = 0; try < 60; try++)); do
        size=$(stat -c %s -- "$sr_logs/slurmrun.log")
        "$@" && return
        status=$?
        [[ -z $sr_stopping ]] && tail -c "+$((size + 1))" -- "$sr_logs/slurmrun.log" |
            grep -qE 'Unable to (confirm allocation|create step).*(contact slurm controller|timed out|Zero Bytes|Memory required)' || break
        sr::run sleep 2
    done
    return "$status"
}

# Ranks are asked of the tasks themselves: the order of a node list says nothing sure about them.
survey::run() {
    local -r answers=$sr_notes/survey
    local -r known=$sr_names
    local mark name address interface port count=0 sr_patience=300
    sr_node_cpus=${sr_cpus:-$(tr , '\n' <<<"$SLURM_JOB_CPUS_PER_NODE" | sed 's/(.*//' | sort -n | head -n 1)}
    # Names need not resolve, so addresses come from Slurm. Where it has only the name again, a blank says so.
    if [[ ! $sr_node_addrs ]]; then
        sr_node_addrs=$(sr::insist scontrol --oneliner show node "$SLURM_JOB_NODELIST" |
            sed -n 's/^NodeName=\([^ ]*\).* NodeAddr=\([^ ]*\).*/\1=\2/p' | sed 's/^\(.*\)=\1$//' | tr '\n' ' ')
    fi
    : "${sr_kill_wait:=$(sr::ask scontrol show config | sed -n 's/^KillWait *= *\([0-9]*\).*/\1/p')}"
    sr_names='' sr_addresses='' sr_interfaces='' sr_port=''
    sr::role_command survey
    sr::patiently sr::run sr::srun "$SLURM_JOB_NUM_NODES" "${sr_role[@]}" "sr_node_addrs=$sr_node_addrs" >"$answers"
    while read -r mark _ name address interface port; do
        [[ $mark == slurmrun-node ]] || continue
        sr_names+="$name " sr_addresses+="$address " sr_interfaces+="$interface " sr_port=${sr_port:-$port}
        count=$((count + 1))
    done < <(sort -k 2,2n "$answers")
    ((count == SLURM_JOB_NUM_NODES)) || survey::blame_silence "$known" || return
    tr ' ' '\n' <<<"${sr_names% }" >"$sr_logs/nodes"
    sr::event nodes names "${sr_names% }"
    sr::hook accelerator::find_devices || return
    survey::check_devices
}

survey::blame_silence() {
    local name
    if grep -q 'job.sbatch: No such file' "$sr_logs/slurmrun.log"; then
        batch::fail "not every node sees $sr_run_dir; the profile's workdir must be on shared storage"
        return
    fi
    # srun names a node that it cannot reach, and may not wait for the others then.
    name=$(sed -n 's/.*Task launch for .* failed on node \([^ :]*\):.*/\1/p' "$sr_logs/slurmrun.log" | head -n 1)
    if [[ -z $name && $sr_names ]]; then
        name=$(tr ' ' '\n' <<<"${1:-$(scontrol show hostnames "$SLURM_JOB_NODELIST")}" |
            grep -m 1 -vxFf <(tr ' ' '\n' <<<"$sr_names"))
    fi
    if [[ $name ]]; then
        outcome::set node node-failure hardware "$name does not answer"
    else
        outcome::set crash step-refused scheduler 'Slurm could not start a job step'
    fi
    sr_failed_node=$name
    return 1
}

# A node reports all its faulty devices, and another job's are no reason to leave.
survey::check_devices() {
    local mark rank device text names ids
    read -ra names <<<"$sr_names"
    read -ra ids <<<"$sr_device_ids"
    while read -r mark rank device text; do
        [[ $mark == slurmrun-fault ]] || continue
        [[ $device == - || ${ids[rank]:--} == - || ,${ids[rank]}, == *",$device,"* ]] || continue
        outcome::set node device-fault hardware "the device check failed on ${names[rank]}"
        sr_failed_node=${names[rank]} sr_evidence=$text
        sr::log "$sr_reason: $text"
        return 1
    done <"$sr_notes/survey"
}

survey::main() {
    local address=$SLURMD_NODENAME interface='' resolved
    if [[ " $sr_node_addrs" =~ \ "$SLURMD_NODENAME"=([^ ]+) ]]; then address=${BASH_REMATCH[1]}; fi
    if [[ ! $address =~ ^[0-9.]+$ ]] && read -r resolved _ < <(getent ahostsv4 "$address"); then
        # Debian gives a host's own name this address, which no other node can use.
        if [[ $resolved == 127.0.1.1 ]]; then read -r resolved _ < <(hostname -I); fi
        address=${resolved:-$address}
    fi
    if [[ $address == 127.* ]]; then
        interface=lo
    else
        read -r _ interface _ < <(PATH=$PATH:/usr/sbin:/sbin ip -o address show to "$address" 2>/dev/null)
    fi
    if sr::has accelerator::check; then
        accelerator::check | sed "s/^/slurmrun-fault $SLURM_PROCID /"
    fi
    echo "slurmrun-node $SLURM_PROCID $SLURMD_NODENAME $address ${interface:--} $(sr::free_ports 20000 30000 4)"
}
