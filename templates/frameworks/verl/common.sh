# shellcheck shell=bash disable=SC2034,SC2154
# ---- verl.

# A path as Hydra reads it unchanged.
hydra::text() {
    local text=$1
    if [[ $text =~ ^[A-Za-z0-9_./-]+$ && $text != *[![:ascii:]]* ]]; then
        printf %s "$text"
    else
        # For OmegaConf, then for Hydra. To both, a backslash is special only in a run that ends at what they escape.
        printf "'%s'" "$(sed -E -e 's/(\\*)\$\{/\1\1\\${/g' -e "s/(\\\\*)'/\\1\\1\\\\'/g" -e '$s/\\+$/&&/' <<<"$text")"
    fi
}

verl::need_checkpoint() {
    if [[ $sr_checkpoint ]]; then sr::need_path "$sr_output/checkpoints/global_step_$sr_checkpoint" 'latest checkpoint'; fi
}

# verl always saves its last step, so it took none.
verl::check_trained() {
    ((sr_rank > 0)) || [[ $(checkpoints::latest) ]] ||
        sr::die 'training ended with status 0 but saved nothing; has the data fewer rows than data.train_batch_size?'
}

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
