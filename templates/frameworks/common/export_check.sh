# shellcheck shell=bash
# ---- The check of an exported model, before it is published.

# Takes the options of slurmrun_check_export.
models::check_export() {
    local result=''
    models::need_export
    result=$(python3 -m slurmrun_check_export "$sr_export" "$@") ||
        sr::die "the exported model failed its check: ${result:-the check itself failed}. Its files are in $sr_export." \
            "To export again: slurmrun resume ${sr_run_dir##*/} --only export"
    sr::log "checked the exported model: $result"
}
