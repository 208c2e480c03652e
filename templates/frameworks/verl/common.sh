# shellcheck shell=bash
# ---- verl.

# Quotes a path so that Hydra reads it unchanged.
hydra::text() {
    local text=$1
    if [[ $text =~ ^[A-Za-z0-9_./-]+$ && $text != *[![:ascii:]]* ]]; then
        printf %s "$text"
    else
        # This escapes for OmegaConf, and then for Hydra. In both, backslashes are special only directly before what
        # they escape.
        text=$(sed -E -e 's/(\\*)\$\{/\1\1\\${/g' -e "s/(\\\\*)'/\\1\\1\\\\'/g" -e '$s/\\+$/&&/' <<<"$text" && echo .)
        printf "'%s'" "${text%?.}" # The full stop has kept a newline at the end of the path.
    fi
}

verl::need_checkpoint() {
    if [[ $sr_checkpoint ]]; then sr::need_path "$sr_output/checkpoints/global_step_$sr_checkpoint" 'latest checkpoint'; fi
}

# verl always saves its last step. If there is no checkpoint, it took no step.
verl::check_trained() {
    ((sr_rank > 0)) || [[ $(checkpoints::latest) ]] ||
        sr::die 'training ended with status 0 but saved nothing; does the data have fewer rows than data.train_batch_size?'
}

# shellcheck disable=SC2120  # It has arguments only if the recipe sets stages.export.args.
verl::export() {
    local folder actor=$sr_output/checkpoints/global_step_$sr_checkpoint
    # The SFT trainer has one model, and no folder for it.
    if [[ -d $actor/actor ]]; then actor+=/actor; fi
    models::begin_export
    # Megatron saves loadable weights itself: from verl 0.9 in the first folder, and before that in the second.
    for folder in "$actor/model/huggingface" "$actor/huggingface"; do
        # What FSDP saves there in a LoRA run is not merged.
        if [[ -e $actor/fsdp_config.json && -e $actor/lora_train_meta.json ]]; then break; fi
        if [[ -d $folder ]] && models::has_weights "$folder"; then
            cp -rl -- "$folder" "$sr_export" 2>/dev/null || cp -rT --remove-destination -- "$folder" "$sr_export"
            return
        fi
    done
    local backend=fsdp
    if [[ -d $actor/dist_ckpt || -d $actor/model/dist_ckpt ]]; then backend=megatron; fi
    python3 -m verl.model_merger merge --backend "$backend" --local_dir "$actor" --target_dir "$sr_export" "$@" || return
    if [[ -d $sr_export/lora_adapter ]]; then python3 -m slurmrun_merge_lora "$sr_export"; fi
}
