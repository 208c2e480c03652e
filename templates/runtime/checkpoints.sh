# shellcheck shell=bash disable=SC2034,SC2154
# ---- Checkpoints: folders in output/checkpoints whose names end in a number, and a tracker file that names the
# latest whole one. A folder with a higher number is still being written, or was cut short.

checkpoints::latest() {
    local number
    read -r number 2>/dev/null <"$sr_output/checkpoints/$sr_tracker"
    if [[ $number =~ ^[0-9]+$ ]]; then echo $((10#$number)); fi
}

checkpoints::progress_file() { echo "$sr_output/${sr_progress_file:-checkpoints/$sr_tracker}"; }

# "NUMBER NAME" for each folder, the newest first.
checkpoints::list() {
    local path
    for path in "$sr_output"/checkpoints/*[0-9]; do
        if [[ -d $path && ! -L $path && ${path##*/} =~ ^((global_)?step|iter|checkpoint|ckpt|epoch)?[_-]?([0-9]+)$ ]]; then
            echo "$((10#${BASH_REMATCH[3]})) ${path##*/}"
        fi
    done | sort -rn
}

# Trainers empty the tracker before they write it, and only once the newest folder is whole.
checkpoints::mend_tracker() {
    local -r tracker=$sr_output/checkpoints/$sr_tracker
    local number
    [[ -f $tracker && ! -s $tracker ]] || return 0
    if read -r number _ < <(checkpoints::list); then
        sr::log "warning: $sr_tracker was cut short; it now names checkpoint $number"
        printf %s "$number" | sr::publish "$tracker"
    fi
}
