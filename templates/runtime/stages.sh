# shellcheck shell=bash disable=SC2034,SC2154
# ---- The stages: each is one job step, and is skipped once it has finished.

stages::run_all() {
    for sr_stage in "${sr_stages[@]}"; do
        [[ -z $sr_stopping ]] || return
        job::stage_settings "$sr_stage"
        if ((${#sr_inputs[@]})) && sr::has shared::make; then
            shared::make
        elif stages::is_done; then
            sr::log "stage $sr_stage: already done"
        else
            # What follows training was made from the old weights.
            if [[ $sr_stage == train ]]; then (cd -- "$sr_state" && rm -f -- "${sr_from_train[@]/#/done.}"); fi
            stages::run_own
        fi && continue
        [[ $sr_optional && -z $sr_stopping$(outcome::verdict) ]] || return 1
        sr::log "stage $sr_stage is optional, so the run goes on"
        outcome::reset
    done
}

stages::is_done() {
    if [[ -e $sr_state/started.$sr_stage ]]; then
        [[ $(cat -- "$sr_state/done.$sr_stage" 2>/dev/null) == "$sr_key" ]]
    else
        sr::has creates::is_whole && creates::is_whole
    fi
}

stages::run_own() {
    if [[ $sr_stage == train ]]; then checkpoints::take_stock; fi
    : >"$sr_state/started.$sr_stage"
    sr::hook creates::begin
    if [[ $sr_stage == train ]] && sr::has prune::around; then prune::around stages::step; else stages::step; fi || return
    sr::hook verl::check_complete && sr::hook creates::finish || return
    echo "$sr_key" | sr::publish "$sr_state/done.$sr_stage"
}

stages::step() {
    local count=1 status log=$sr_logs/$sr_stage
    if [[ $sr_all_nodes ]]; then count=$SLURM_JOB_NUM_NODES; fi
    sr_checkpoint=$(checkpoints::latest) sr_image_file=''
    sr::event stage name "$sr_stage" checkpoint "$sr_checkpoint"
    sr::log "stage $sr_stage"
    echo "$sr_stage" >>"$sr_logs/stages"
    : >"$sr_notes/$sr_stage.board"
    if [[ $sr_image ]]; then sr::hook container::find_image || return; fi
    [[ -z $sr_stopping ]] || return
    sr::role_command node
    sr::hook terminal::note_step
    local launcher=sr::srun
    if [[ $sr_image ]] && sr::has container::srun; then launcher=container::srun; fi
    sr::patiently stages::watched "$launcher" "$count" --kill-on-bad-exit=1 --open-mode=append \
        --output="${log//%/%%}.%t.log" "${sr_role[@]}"
    status=$?
    # A program may answer a signal with status 0, and is not finished for that.
    [[ -z $sr_stopping$(outcome::verdict) ]] || return
    sr::refresh "$sr_notes"
    if ((status)) || [[ -e $sr_notes/$sr_stage.failure ]]; then stages::blame "$status"; else stages::prove "$count"; fi
}

# srun can return 0 when a node has died, so each node must have reported its own success.
stages::prove() {
    local rank names
    read -ra names <<<"$sr_names"
    for ((rank = 0; rank < $1; rank++)); do
        [[ ! -e $sr_notes/$sr_stage.finished.$rank ]] || continue
        outcome::set node node-failure hardware "${names[rank]} did not report the end of stage $sr_stage"
        sr_failed_node=${names[rank]} sr_failed_rank=$rank
        sr::log "$sr_reason"
        return 1
    done
}

stages::watched() {
    local step status
    "$@" &
    step=$!
    sr::hook watchdog::start "$step"
    sr::hook training::begin
    sr::await "$step" 2>/dev/null
    status=$?
    sr::hook watchdog::stop
    sr::hook training::end
    return "$status"
}

# srun reports the highest status, which is usually that of a process that it stopped itself.
stages::blame() {
    local -r note=$sr_notes/$sr_stage.failure
    local rank status names how
    # Without a note, a node's role was killed, and could not end its processes.
    if sr::create "$note" "- $1"; then sr::on_nodes sweep; fi
    read -r rank status 2>/dev/null <"$note"
    sr::hook torchrun::blame
    read -ra names <<<"$sr_names"
    how="exited with status ${status:=$1}"
    if ((status > 128 && status <= 192)); then how="was killed by SIG$(kill -l $((status - 128)))"; fi
    if [[ $rank =~ ^[0-9]+$ ]]; then sr_failed_node=${names[rank]}; else sr_failed_node=''; fi
    sr_source=logs sr_failed_rank=$rank sr_exit_code=$status
    sr_reason="stage $sr_stage $how${sr_failed_node:+ on $sr_failed_node}"
    sr::log "$sr_reason"
    return 1
}
