# shellcheck shell=bash disable=SC2034,SC2154,SC2317,SC2329
# ---- `slurmrun shell`: a step beside the stage, with its container and environment. sr_tag marks its processes.

terminal::note_step() { printf '%s\0' "sr_job=$SLURM_JOB_ID" "${sr_role[@]:3}" | sr::publish "$sr_notes/step"; }

terminal::main() {
    local -r own=("sr_tag=$sr_tag" "sr_pty=$sr_pty" "sr_command=$sr_command")
    trap : INT QUIT USR1 USR2
    mkdir -p -- "$sr_notes/terminal"
    container::remove_tmp() { :; } # It is the stage's.
    if [[ $sr_image && -z $sr_entered ]] && sr::has container::srun; then
        terminal::through_pyxis
    elif [[ $sr_pty ]]; then
        terminal::attend
    else
        # For `srun --unbuffered`, Slurm makes standard output a terminal, which the command must not see.
        terminal::attend | cat
        return "${PIPESTATUS[0]}"
    fi
}

# A second step, so that host_setup and the mounts are this node's.
terminal::through_pyxis() {
    batch::forget_enclosing_job
    pyxis::on_hosts() { :; }
    sr::srun() {
        srun --overlap --quiet --export=ALL --chdir=/ --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" --mem=0 \
            --cpus-per-task="$sr_node_cpus" --kill-on-bad-exit=0 --unbuffered ${sr_pty:+--pty} "${@:2}"
    }
    sr::role_command terminal
    ln -s /dev/stderr "$sr_notes/terminal/$sr_stage.0.log" 2>/dev/null
    sr_logs=$sr_notes/terminal container::srun 1 "${sr_role[@]}" "${own[@]}" sr_entered=yes
}

terminal::attend() {
    trap 'node::kill_all; if [[ $sr_image ]]; then sr::hook container::leave; fi' EXIT
    sr::role_command terminal_inside
    {
        if [[ -z $sr_entered ]]; then job::host_setup; fi
        if [[ $sr_image ]]; then sr::hook container::wrap; fi
    } </dev/null >&2
    SLURMRUN_NODE_TAG=$SLURMD_NODENAME:$sr_run_dir$sr_tag "${sr_role[@]}" "${own[@]}" "sr_term=$TERM"
    exit
}

terminal_inside::main() {
    exec {sr_input}<&0 {sr_result}>&1 </dev/null >&2
    sr_notes+=/terminal
    inside::main terminal::enter
}

terminal::enter() {
    if [[ $sr_stage == train && -e $sr_state/secrets.ray && ! -e $sr_state/attached ]]; then
        RAY_AUTH_TOKEN=$(<"$sr_state/secrets.ray")
        export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS=$MASTER_ADDR:$((sr_port + 1))
    fi
    if [[ $sr_pty ]]; then export TERM=$sr_term; fi
    exec <&"$sr_input" >&"$sr_result" {sr_input}<&- {sr_result}>&-
    eval "$sr_command"
}

# The last setup line of a fresh allocation. It waits in place of the training, for as long as shells report.
terminal::hold() {
    [[ -z $sr_tag ]] || return 0
    local seen news quiet=0
    : >>"$sr_state/attached"
    while ((quiet++ < ${SLURMRUN_SHELL_PATIENCE:-120})); do
        sleep 1
        news=$(<"$sr_state/attached")
        if [[ $news != "$seen" ]]; then seen=$news quiet=0; fi
    done
    sr::log 'no shell is attached, so the allocation ends'
    exit 0
}
