# shellcheck shell=bash
# ---- Tests a converter before training: untrained weights must be unchanged after a conversion in both directions.

# round_trip::run CONVERTER_SOURCE... -- COMMAND...
# A marker in the converted weights records the success. It is valid for one version of the converter and one command.
round_trip::run() {
    local sources=() marker='' result=''
    while [[ $1 != -- ]]; do sources+=("$1") && shift; done
    shift
    shared::need convert
    marker=$({
        echo "$sr_key"
        find -L ${sources[@]+"${sources[@]}"} -type f \( -name '*.py' -o -name '*.json' \) -exec sha256sum -- {} + 2>/dev/null |
            cut -c 1-64 | sort
    } | sha256sum | cut -c 1-16)
    marker=$sr_shared_convert/.round-trip-$marker
    if [[ -e $marker ]]; then
        sr::log 'this converter has passed the round trip with these weights before'
        return
    fi
    rm -rf -- "$sr_export"
    "$@" || return
    result=$(python3 -m slurmrun_check_export "$sr_export" --base "$sr_model" --untrained) ||
        sr::die "the converter failed its round trip: ${result:-the check itself failed}." \
            "It turned $sr_model into $sr_shared_convert, and that into $sr_export"
    sr::log "the converter passed its round trip: $result"
    : >"$marker"
    rm -rf -- "$sr_export"
}
