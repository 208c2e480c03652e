# shellcheck shell=bash
# ---- MindSpeed-LLM builds the network from its flags, whatever the weights are.

# The preflight makes the same check, but it cannot read a model that is still to be downloaded or trained.
mindspeed::check_model() {
    local differences=''
    models::need_weights
    differences=$(python3 -m slurmrun_model_config "$sr_model" "$1") ||
        sr::die "the flags do not describe the model in $sr_model: $differences." \
            "'slurmrun check' with that path as the model lists the flags to set"
}
