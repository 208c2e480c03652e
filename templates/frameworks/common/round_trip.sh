# shellcheck shell=bash disable=SC2034,SC2154
# ---- Proves a converter before training: untrained weights must come back from it unchanged.

# round_trip::run CONVERTER_SOURCE... -- COMMAND...
# The proof is kept with the converted weights. It holds for one text of the converter and one command.
round_trip::run() {
    local sources=() proof result
    while [[ $1 != -- ]]; do sources+=("$1") && shift; done
    shift
    shared::need convert
    proof=$({
        echo "$sr_key"
        find -L "${sources[@]}" -type f \( -name '*.py' -o -name '*.json' \) -exec sha256sum -- {} + 2>/dev/null |
            cut -c 1-64 | sort
    } | sha256sum | cut -c 1-16)
    proof=$sr_shared_convert/.round-trip-$proof
    if [[ -e $proof ]]; then
        sr::log 'this converter has passed the round trip with these weights before'
        return
    fi
    rm -rf -- "$sr_export"
    "$@" || return
    result=$(python3 -m slurmrun_check_export "$sr_export" --base "$sr_model" --untrained) ||
        sr::die "the converter failed its round trip: ${result:-the check itself failed}." \
            "It turned $sr_model into $sr_shared_convert, and that into $sr_export"
    sr::log "the converter passed its round trip: $result"
    : >"$proof"
    rm -rf -- "$sr_export"
}
