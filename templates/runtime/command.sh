# shellcheck shell=bash disable=SC2034,SC2154
# ---- A `command` of the user's own.

# Runs the user's shell code with the remaining arguments appended.
sr::shell() {
    local -r sr_text=$1
    shift
    if (($#)); then (eval "$sr_text \"\$@\""); else (eval "$sr_text"); fi
}
