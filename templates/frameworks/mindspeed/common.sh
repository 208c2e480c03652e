# shellcheck shell=bash
# ---- MindSpeed-LLM. Several of its failures end with status 0, so each stage's result is checked.

sr_start_flags=() # the flags that say which weights the training starts from

mindspeed::enter() {
    if [[ $sr_code ]]; then export PYTHONPATH=$sr_code${PYTHONPATH:+:$PYTHONPATH}; fi
    cd -- "$1" 2>/dev/null || sr::die "${2:-MindSpeed-LLM} is not in $1; set the image, or framework_dir"
}

# At each start, Megatron runs make in the checkout to build a C++ helper.
mindspeed::need_compiler() {
    local -r folder=$PWD/megatron/core/datasets
    [[ -e $folder/Makefile ]] && ((sr_rank == 0)) || return 0
    command -v make >/dev/null || sr::die 'Megatron runs make at each start, and there is no make; add it to the image'
    if make --question -C "$folder" >/dev/null 2>&1; then return; fi
    [[ -w $folder ]] && command -v "${CXX:-g++}" >/dev/null && return
    sr::die "Megatron must compile a helper in $folder, which needs write access there and g++." \
        "Run 'make -C $folder' once, when you build the image or as the checkout's owner"
}

mindspeed::is_finished() {
    ((${sr_checkpoint:-0} >= $1)) || return
    ((sr_rank > 0)) || sr::log "training is complete: checkpoint $sr_checkpoint has reached train-iters"
}

# If the folder has no tracker file, MindSpeed trains from random weights.
mindspeed::check_weights() {
    [[ -s $1/$sr_tracker ]] || sr::die "$1 holds no Megatron checkpoint: $sr_tracker is missing"
    [[ $(find -L "$1" -mindepth 2 -type f -size +0 -print -quit) ]] || sr::die "$1 has a tracker file but no weights"
}

# mindspeed::choose_start BASE_WEIGHTS RESUME_FLAG...
mindspeed::choose_start() {
    sr_start_flags=()
    if [[ $sr_checkpoint ]]; then
        sr::need_path "$sr_output/checkpoints/$(printf iter_%07d "$sr_checkpoint")" 'latest checkpoint'
        sr_start_flags=(--load "$sr_output/checkpoints" "${@:2}")
    elif [[ $1 ]]; then
        mindspeed::check_weights "$1"
        sr_start_flags=(--load "$1" --no-load-optim --no-load-rng)
        # MindSpeed-MM's converter writes a release checkpoint, which starts at iteration 0 anyway.
        if [[ $(<"$1/$sr_tracker") != release ]]; then sr_start_flags+=(--finetune); fi
    fi
    # This is safer than a signal, after which torchrun would kill the workers in the middle of their save.
    if [[ $sr_warn_at ]]; then
        local -r minutes=$(((sr_warn_at - $(printf '%(%s)T' -1)) / 60))
        sr_start_flags+=(--exit-duration-in-mins $((minutes > 1 ? minutes : 1)))
    fi
}

mindspeed::check_trained() {
    local -r reached=$(checkpoints::latest)
    if ((sr_rank > 0 || ${reached:-0} >= $1)); then return; fi
    [[ $sr_warn_at && $reached != "$sr_checkpoint" ]] ||
        sr::die "training ended with status 0 at iteration ${reached:-0} of $1"
    sr::log "training has paused at iteration $reached of $1"
    echo "$sr_limit" >>"$sr_attempt_state/verdict"
}
