# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Beside the training of verl or MindSpeed: notes when start-up ends, and notices steps that train nothing.

training::begin() {
    [[ $sr_stage == train ]] || return 0
    sr::event start-up
    training::watch &
    sr_training_watcher=$!
}

training::end() {
    [[ $sr_stage == train ]] || return 0
    kill "$sr_training_watcher" 2>/dev/null
    sr::await "$sr_training_watcher"
    training::look
}

# Ends at the first step that has a gradient. It looks less often as time passes, since it reads the logs each time.
training::watch() {
    local -r began=$SECONDS
    local pause
    trap 'kill $! 2>/dev/null; exit' TERM
    until training::look; do
        pause=$((1 + (SECONDS - began) / 60))
        sr::run sleep $((pause < 30 ? pause : 30))
    done
    if [[ $(outcome::verdict) == error* ]]; then sr::on_nodes sweep; fi
}

# The trainers print on the first node or on the last.
training::lines() {
    local logs=("$sr_logs/train.0.log")
    if ((SLURM_JOB_NUM_NODES > 1)); then logs+=("$sr_logs/train.$((SLURM_JOB_NUM_NODES - 1)).log"); fi
    head -qc 64M -- "${logs[@]}" 2>/dev/null | tr '\r' '\n' | LC_ALL=C grep -aE -- "$1"
}

# Prints the count of steps, the count of those that had no gradient, and the seconds that all of them took.
training::count_steps() {
    training::lines 'step:[0-9]+ - .*(actor|train)/grad_norm:|iteration +[0-9]+/ *[0-9]+ \|' |
        LC_ALL=C awk -v step="${sr_checkpoint:-0}" '
        function value(name, text) {
            if (!match($0, name)) return ""
            text = substr($0, RSTART + RLENGTH); sub(/^ *(np\.[a-z0-9]+\()?/, "", text); sub(/[) ].*/, "", text)
            return text
        }
        {
            before = step; step = value("(step:|iteration )") + 0
            seconds += value("timing_s/step:") + value("per iteration \\(ms\\):") * (step - before) / 1000
            if (value("skipped iterations:") + 0) next  # With fp16, the first steps only find the loss scale.
            steps++; zeros += value("(actor|train)/grad_norm:|grad norm:") ~ /^0(\.0*)?$/
        }
        END { printf "%d %d %d\n", steps, zeros, seconds }'
}

# Succeeds when there is nothing more to watch for.
training::look() {
    local steps zeros seconds now
    [[ -z $(outcome::verdict) ]] || return 0
    sr::hook verl::check_plan || return 0
    read -r steps zeros seconds < <(training::count_steps)
    printf -v now '%(%s)T' -1
    # A trainer that logs elsewhere shows its progress only by saving.
    ((steps)) || [[ $(checkpoints::latest) != "$sr_checkpoint" ]] || return
    if sr::create "$sr_notes/first-step" ''; then sr::event first-step at $((now - seconds)); fi
    if ((zeros < steps)); then
        if sr::create "$sr_state/had-gradient" '' && [[ $sr_zero_gradient == warn ]]; then sr::event warning text ''; fi
    fi
    [[ $sr_zero_gradient && ! -e $sr_state/had-gradient ]] && ((steps)) || return 0
    ((zeros >= 5)) && training::report_no_gradient "$zeros"
}

training::report_no_gradient() {
    local text="the gradient norm is 0 in each of the first $1 steps, so the model is not learning"
    if [[ $sr_zero_gradient == stop ]]; then
        training::stop zero-gradient "$text"
        return
    fi
    text+='; this happens when all answers to a prompt get the same reward'
    if sr::create "$sr_notes/no-gradient" ''; then sr::log "warning: $text" && sr::event warning text "$text"; fi
    return 1
}

# training::stop CAUSE REASON, for a mistake that another attempt would repeat.
training::stop() {
    sr::log "error: $2"
    echo "error $1 $2" >>"$sr_notes/verdict"
}
