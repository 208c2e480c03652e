# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- verl must take the steps that it planned: no fewer, and no more.

# verl tests for the end only after a step, so it would take one more.
verl::is_finished() {
    [[ $sr_resumes && $sr_total_steps ]] && ((${sr_checkpoint:-0} >= sr_total_steps)) || return
    ((sr_rank > 0)) || sr::log "training is complete: checkpoint $sr_checkpoint has reached trainer.total_training_steps"
}

# Prints the steps that verl plans, and the steps that its epochs hold. 0 is unknown.
verl::read_plan() {
    training::lines 'Total training steps: |Training Progress: |Size of train dataloader: |train dataset size: |^Epoch ' |
        LC_ALL=C awk -v planned="${sr_total_steps:-0}" -v epochs="${sr_epochs:-0}" -v batch="${sr_batch_size:-0}" '
        function after(pattern) { return match($0, pattern) ? substr($0, RSTART + RLENGTH) + 0 : 0 }
        !planned { planned = after("Total training steps: |Training Progress: [^/]*/") }
        !held { held = epochs * (batch ? int(after("train dataset size: ") / batch) : 0) }
        !held { held = epochs * after("Size of train dataloader: ") }
        !held { held = after("^Epoch [0-9]+/") * after("^Epoch [0-9]+/[^/]*/") }
        END { printf "%.0f %.0f\n", planned, held }'
}

# verl stops when its epochs end, and saves only if that is also its last planned step.
verl::check_plan() {
    local planned held
    [[ $sr_saves_last_step ]] || return 0
    read -r planned held < <(verl::read_plan)
    if ((planned)) && sr::create "$sr_notes/planned" "$planned"; then sr::event plan total_steps "$planned"; fi
    ((held && held < planned)) || return 0
    training::stop too-few-epochs "trainer.total_training_steps is $planned, but trainer.total_epochs ends training at step $held"
    return 1
}

verl::check_complete() {
    local -r reached=$(checkpoints::latest)
    local planned
    [[ $sr_stage == train && $sr_saves_last_step ]] || return 0
    read -r planned _ < <(verl::read_plan)
    ((planned)) || sr::log 'warning: the trainer did not print "Total training steps", so its last step is not checked'
    ((${reached:-0} < planned)) || return 0
    outcome::set crash stopped-early transient "training ended with status 0 at checkpoint ${reached:-0} of $planned steps"
    sr::log "error: $sr_reason"
    return 1
}
