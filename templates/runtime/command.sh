# shellcheck shell=bash
# ---- The user's `command`.

# sr::shell CODE ARGUMENT...: runs the user's code with the arguments appended, under the options that `setup` has set.
sr::shell() (
    local sr_text=$1 sr_option
    shift
    if (($#)); then sr_text+=' "$@"'; fi
    # nounset is never on: stored recipes set it in `setup`, and have commands that read unset variables.
    set +u
    for sr_option in allexport noclobber noglob pipefail errexit xtrace; do
        if [[ :$sr_user_options: == *:$sr_option:* ]]; then set -o "$sr_option"; fi
    done
    eval "$sr_text"
)
