# shellcheck shell=bash disable=SC2034,SC2154
# ---- Prepared data and converted weights, shared between runs under a key made of their inputs.

shared::locate() {
    local name pin key
    for name in "${sr_shared_stages[@]}"; do
        job::stage_settings "$name"
        # A run keeps the product that it began with, even if the raw files change or go.
        pin=$sr_state/shared.$name.$(printf '%s\n' "$sr_key" "${sr_inputs[@]}" | sha256sum | cut -c 1-16)
        key=$(cat -- "$pin" 2>/dev/null)
        if [[ -z $key ]] || ! sr::exists "$sr_workdir/cache/$name-$key/.done"; then
            key=$({
                printf '%s\n' "$sr_key" "${sr_inputs[@]}"
                shared::list_inputs | LC_ALL=C sort
            } | sha256sum | cut -c 1-16)
            echo "$key" | sr::publish "$pin"
        fi
        printf -v "sr_shared_$name" %s "$sr_workdir/cache/$name-$key"
    done
}

# Hidden files are a downloader's or git's, and change when the content does not.
shared::list_inputs() {
    local path
    for path in "${sr_inputs[@]}"; do
        find -L "$path" -name '.?*' ! -samefile "$path" -prune -o -type f -printf '%p %s %T@\n' 2>/dev/null
    done
}

shared::make() {
    local -r variable=sr_shared_$sr_stage
    local -r folder=${!variable}
    if [[ -e $folder/.done ]]; then
        sr::log "stage $sr_stage: already done, in $folder"
    else
        lock::make_once "$folder/.done" "${folder##*/}" shared::fill "$folder"
    fi
}

# The marker is ours because the tools write theirs first, or not at all.
shared::fill() {
    rm -rf -- "$1" && mkdir -p -- "$1" || batch::fail "cannot make $1" || return
    stages::step && : >"$1/.done"
}

shared::need() {
    local -r variable=sr_shared_$1
    [[ -e ${!variable}/.done ]] || sr::exists "${!variable}/.done" || sr::die "stage $1 has not been run for these inputs; do not skip it"
}
