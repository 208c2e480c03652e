# shellcheck shell=bash
# ---- `slurmrun shell`: a job step that runs next to the stage, with the same container and environment.

sr_pty=''             # yes if the client has a terminal
sr_term=''            # the client's TERM
sr_command=''         # the shell code to run
sr_entered=''         # yes if srun has already started this role in the container
sr_terminal_values=() # the arguments that pass those values to the next role
sr_stdin=''           # the descriptor that keeps standard input away from the setup lines
sr_stdout=''          # the descriptor that keeps standard output away from them

# The client reads this file, and passes its values to the role --terminal.
terminal::record_step() {
    printf '%s\0' "sr_job=$sr_job_id" "sr_names=${sr_node_names[*]}" "sr_addresses=${sr_node_addresses[*]}" \
        "${sr_role[@]:3}" | sr::publish "$sr_attempt_state/step"
}

terminal::main() {
    sr_terminal_values=("sr_tag=$sr_tag" "sr_pty=$sr_pty" "sr_command=$sr_command")
    trap : INT QUIT USR1 USR2
    mkdir -p -- "$sr_attempt_state/terminal"
    if [[ $sr_image && -z $sr_entered ]] && container::is_started_by_srun; then
        container::enter "${sr_terminal_values[@]}"
    elif [[ $sr_pty ]]; then
        terminal::set_up
    else
        # With `srun --unbuffered`, Slurm makes standard output a terminal, which the command must not see.
        terminal::set_up | cat
        return "${PIPESTATUS[0]}"
    fi
}

terminal::set_up() {
    sr::role_command terminal-inside
    terminal::hide_streams
    if [[ $sr_entered ]]; then terminal::start; else job::host_setup terminal::start; fi
}

terminal::hide_streams() { exec {sr_stdin}<&0 {sr_stdout}>&1 </dev/null >&2; }

terminal::restore_streams() { exec <&"$sr_stdin" >&"$sr_stdout" {sr_stdin}<&- {sr_stdout}>&-; }

terminal::start() {
    sr::at_exit terminal::leave
    if [[ $sr_image ]]; then container::wrap; fi
    terminal::restore_streams
    SLURMRUN_NODE_TAG=$sr_node:$sr_run_dir$sr_tag "${sr_role[@]}" "${sr_terminal_values[@]}" "sr_term=${TERM-}"
    exit
}

terminal::leave() {
    node::kill_all
    if [[ $sr_image ]]; then container::leave; fi
}

# The role --terminal-inside. Its state files go to a folder of their own, so that they do not affect the stage.
terminal::inside() {
    terminal::hide_streams
    sr_attempt_state+=/terminal
    inside::prepare
    job::setup inside::run terminal::run_command
}

terminal::run_command() {
    if [[ $sr_stage == train && ! -e $sr_state/attached ]]; then launcher::shell_environment; fi
    if [[ $sr_pty ]]; then export TERM=$sr_term; fi
    terminal::restore_streams
    set +u
    eval "$sr_command"
}
