# shellcheck shell=bash disable=SC2034,SC2154
# ---- A `command` of the user's own.

# Runs the user's shell code, under the options that `setup` has set, with the remaining arguments appended.
sr::shell() (
    sr_text=$1
    shift
    if (($#)); then sr_text+=' "$@"'; fi
    # Not nounset: stored recipes set it in `setup`, and have commands that read unset variables.
    for sr_option in allexport noclobber noglob pipefail errexit xtrace; do
        if [[ :${sr_user_options-}: == *:$sr_option:* ]]; then set -o "$sr_option"; fi
    done
    eval "$sr_text"
)
