# shellcheck shell=bash disable=SC2034,SC2154
# ---- Once on each node: starts the stage, and leaves none of its processes behind.

node::main() {
    node::set_traps
    sr::role_command inside
    if [[ $sr_image ]] && sr::has container::srun; then node::run_stage; else sr::after_host_setup node::run_stage; fi
}

node::set_traps() {
    trap 'sr_stopping=yes' TERM INT HUP
    trap 'sr::hook signal::main' USR1 USR2
    sr::at_exit node::leave
}

node::run_stage() {
    local child status
    node::set_traps # again, since host_setup may have set its own
    sr::refresh "$sr_output" "$sr_output/checkpoints"
    if [[ $sr_image ]]; then sr::hook container::wrap; fi
    # Job control gives the child a process group, and keeps it from inheriting an ignored SIGINT.
    set -m
    SLURMRUN_NODE_TAG=$SLURMD_NODENAME:$sr_run_dir "${sr_role[@]}" &
    child=$!
    set +m
    sr::hook signs::start_counting
    samples::record </dev/null >/dev/null 2>&1 &
    sr_sampler=$!
    disown
    node::watch "$child" 2>/dev/null
    status=$?
    if [[ $sr_stopping ]] && ((status == 0)); then status=143; fi
    exit "$status"
}

node::watch() {
    local -r child=$1
    local canary grace=$((${sr_kill_wait:-30} - 2))
    sleep 2147483647 &
    canary=$!
    disown
    while [[ -z $sr_stopping ]] && kill -0 "$child"; do wait "$child"; done
    if [[ $sr_stopping ]]; then
        # After another node's failure there is nothing to save. Otherwise the program has most of Slurm's KillWait.
        if [[ -e $sr_notes/$sr_stage.failure ]]; then grace=1; fi
        sleep 0.1
        # Some sites' Slurm signals every process, and others only this one.
        if kill -0 "$canary"; then kill -TERM -- "-$child"; fi
        sleep $((grace > 0 ? grace : 0)) &
        while kill -0 $! && [[ $(node::processes) ]]; do sleep 0.1; done
        kill $!
        kill -KILL -- "-$child"
    fi
    kill -KILL "$canary"
    sr::await "$child"
}

node::leave() {
    if ((sr_exit_status)); then
        sr::create "$sr_notes/$sr_stage.failure" "$sr_rank $sr_exit_status"
    else
        : >"$sr_notes/$sr_stage.finished.$sr_rank"
    fi
    sr::hook signs::stop_counting
    # shellcheck disable=SC2046  # With the tool that it may be waiting for.
    if [[ $sr_sampler ]]; then kill -KILL $(sr::with_descendants "$sr_sampler") 2>/dev/null; fi
    node::kill_all
    sr::hook ray::remove_files
    if [[ $sr_image ]]; then sr::hook container::leave; fi
}

# The job's processes on this node: those with its tag in their environment, which finds daemons too, and their
# descendants, which may have overwritten theirs. With sr_tag, those of one `slurmrun shell` instead.
node::processes() {
    local tagged
    tagged=$(grep -lszxF "SLURMRUN_NODE_TAG=$SLURMD_NODENAME:$sr_run_dir$sr_tag" /proc/[0-9]*/environ |
        xargs -r grep -lszxF "SLURM_JOB_ID=$SLURM_JOB_ID" | cut -d / -f 3 | tr '\n' ' ')
    if [[ $tagged ]]; then sr::with_descendants "$tagged"; fi
}

sweep::main() { node::kill_all; }

node::kill_all() {
    local round pids
    for ((round = 0; round < 50; round++)); do
        mapfile -t pids < <(node::processes)
        ((${#pids[@]})) || return 0
        kill -KILL "${pids[@]}" 2>/dev/null
        sleep 0.05
    done
    sr::log "warning: processes ${pids[*]} on $SLURMD_NODENAME outlived SIGKILL"
}
