# shellcheck shell=bash disable=SC2034,SC2154,SC2317,SC2329
# ---- `slurmrun shell`: a step beside the stage, with its container and environment. sr_tag marks its processes.

terminal::note_step() {
    printf '%s\0' "sr_job=$SLURM_JOB_ID" "sr_names=$sr_names" "${sr_role[@]:3}" | sr::publish "$sr_notes/step"
}

terminal::main() {
    local -r own=("sr_tag=$sr_tag" "sr_pty=$sr_pty" "sr_command=$sr_command")
    trap : INT QUIT USR1 USR2
    mkdir -p -- "$sr_notes/terminal"
    container::remove_tmp() { :; } # It is the stage's.
    if [[ $sr_image && -z $sr_entered ]] && sr::has container::enter; then
        container::enter "${own[@]}"
    elif [[ $sr_pty ]]; then
        terminal::attend
    else
        # For `srun --unbuffered`, Slurm makes standard output a terminal, which the command must not see.
        terminal::attend | cat
        return "${PIPESTATUS[0]}"
    fi
}

terminal::attend() {
    sr::role_command terminal_inside
    exec {sr_input}<&0 {sr_result}>&1 </dev/null >&2
    if [[ $sr_entered ]]; then terminal::start; else sr::after_host_setup terminal::start; fi
}

terminal::start() {
    sr::at_exit terminal::leave
    if [[ $sr_image ]]; then sr::hook container::wrap; fi
    exec <&"$sr_input" >&"$sr_result" {sr_input}<&- {sr_result}>&-
    SLURMRUN_NODE_TAG=$SLURMD_NODENAME:$sr_run_dir$sr_tag "${sr_role[@]}" "${own[@]}" "sr_term=$TERM"
    exit
}

terminal::leave() {
    node::kill_all
    if [[ $sr_image ]]; then sr::hook container::leave; fi
}

terminal_inside::main() {
    exec {sr_input}<&0 {sr_result}>&1 </dev/null >&2
    sr_notes+=/terminal
    inside::main terminal::enter
}

terminal::enter() {
    if [[ $sr_stage == train && ! -e $sr_state/attached ]]; then sr::hook ray::point_at_head; fi
    if [[ $sr_pty ]]; then export TERM=$sr_term; fi
    exec <&"$sr_input" >&"$sr_result" {sr_input}<&- {sr_result}>&-
    eval "$sr_command"
}
