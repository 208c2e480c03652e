# shellcheck shell=bash disable=SC2034,SC2154
# ---- The lines of `setup` and `host_setup`.

# setup::run KEY COMMAND...: runs sr_lines, and then the command.
setup::run() {
    setup::evaluate "$@"
    local -r sr_status=$?
    [[ -z $sr_setup_item ]] || setup::fail "$sr_status" "$sr_setup_item" # It has used `return`.
    return "$sr_status"
}

# The command starts from here, because `declare` in a sourced file lasts only as long as this function does.
setup::evaluate() {
    local sr_next=("${@:2}") sr_first_line sr_status
    sr_setup_key=$1
    set --
    sr::at_exit setup::exited
    for sr_setup_item in "${sr_lines[@]}"; do
        # The trap is set inside, since bash suspends it for an `eval` that any caller runs as a condition.
        eval "sr_first_line=\$LINENO; trap 'setup::check \$? \$LINENO' ERR; $sr_setup_item"$'\n\n''sr_status=$?; trap - ERR'
        ((${sr_status:-2} == 0)) || setup::fail "${sr_status:-2}" "$sr_setup_item"
        sr_status=''
    done
    # Options such as `set -e` are for the user's command, and not for the functions of this script.
    sr_setup_item='' sr_user_options=$SHELLOPTS
    set +aeCfux +o pipefail
    export -n sr_user_options
    "${sr_next[@]}"
}

# setup::check STATUS LINE_NUMBER. A command that fails inside a sourced file or a function is that code's own affair.
setup::check() {
    [[ ${FUNCNAME[1]} == setup::evaluate ]] || return 0
    local lines
    mapfile -t lines <<<"$sr_setup_item"
    if ((${#lines[@]} > 1 && $2 >= sr_first_line)) && [[ $sr_setup_item != *\\$'\n'* ]]; then
        setup::fail "$1" "${lines[$2 - sr_first_line]:-$sr_setup_item}"
    fi
    setup::fail "$1" "$sr_setup_item"
}

setup::fail() {
    set +eux
    setup::report "$@"
    exit 1
}

# A line can also end the shell, by `exit` or under `set -eu`. With status 0, that would look like a finished stage.
setup::exited() {
    [[ $sr_setup_item && ! -e $sr_notes/$sr_stage.failure ]] || return 0
    if ((sr_exit_status < 128)); then setup::report "$sr_exit_status" "$sr_setup_item"; fi
    ((sr_exit_status)) || exit 1
}

setup::report() {
    local -r text=${2%$'\n'}
    sr_setup_item=''
    [[ $sr_stopping ]] || sr::log "error: this $sr_setup_key line ended with status $1: ${text//$'\n'/ \\n }"
}
