# shellcheck shell=bash disable=SC2034,SC2154
# ---- Before an attempt: which node has which rank, address and devices.

# One task a node. CPUs are named because Slurm 22.05 and 23.02 do not pass them on to a step.
sr::srun() {
    local -r count=$1
    local first=()
    shift
    if ((count < SLURM_JOB_NUM_NODES)); then first=(--nodelist="${sr_names%% *}"); fi
    srun --overlap --export=ALL --input=none --chdir=/ --wait=0 --nodes="$count" --ntasks="$count" \
        --ntasks-per-node=1 --cpus-per-task="$sr_node_cpus" "${first[@]}" "$@"
}

# Ranks are asked of the tasks themselves: the order of a node list says nothing sure about them.
survey::run() {
    local -r answers=$sr_notes/survey
    local mark name address interface port count=0
    sr_node_cpus=${sr_cpus:-$(tr , '\n' <<<"$SLURM_JOB_CPUS_PER_NODE" | sed 's/(.*//' | sort -n | head -n 1)}
    # Names need not resolve, so addresses come from Slurm.
    if [[ ! $sr_node_addrs ]]; then
        sr_node_addrs=$(scontrol --oneliner show node "$SLURM_JOB_NODELIST" |
            sed -n 's/^NodeName=\([^ ]*\).* NodeAddr=\([^ ]*\).*/\1=\2/p' | tr '\n' ' ')
    fi
    sr_names='' sr_addresses='' sr_interfaces='' sr_port=''
    sr::role_command survey
    sr::run sr::srun "$SLURM_JOB_NUM_NODES" "${sr_role[@]}" "sr_node_addrs=$sr_node_addrs" >"$answers"
    while read -r mark _ name address interface port; do
        [[ $mark == slurmrun-node ]] || continue
        sr_names+="$name " sr_addresses+="$address " sr_interfaces+="$interface " sr_port=${sr_port:-$port}
        count=$((count + 1))
    done < <(sort -k 2,2n "$answers")
    ((count == SLURM_JOB_NUM_NODES)) ||
        batch::fail "only $count of $SLURM_JOB_NUM_NODES nodes could start $sr_run_dir/job.sbatch; do all share it?" ||
        return
    tr ' ' '\n' <<<"${sr_names% }" >"$sr_logs/nodes"
    sr::event nodes names "${sr_names% }"
    sr::hook accelerator::find_devices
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
    sr::hook accelerator::check
    echo "slurmrun-node $SLURM_PROCID $SLURMD_NODENAME $address ${interface:--} $(sr::free_ports 20000 30000 4)"
}
