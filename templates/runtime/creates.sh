# shellcheck shell=bash
# ---- A stage's `creates`: the stage counts as done if this file exists, whoever made it.

creates::exists() {
    if [[ $sr_creates == /* ]]; then
        sr::exists "$sr_creates"
    else
        sr::exists "$sr_output/$sr_creates" || { [[ $sr_code ]] && sr::exists "$sr_code/$sr_creates"; }
    fi
}

# Prints the path of a marker, which tells other runs that the file is only partly written.
creates::unfinished_mark() {
    local path=$sr_creates
    [[ $path == /* ]] || path=$sr_output/$path
    echo "$sr_workdir/cache/unfinished-$(sha256sum <<<"$path" | cut -c 1-16)"
}

# The order matters, because the marker is made before the file.
creates::is_complete() { [[ $sr_creates ]] && creates::exists && ! sr::exists "$(creates::unfinished_mark)"; }

creates::begin() {
    if [[ $sr_creates ]]; then mkdir -p -- "$sr_workdir/cache" && : >"$(creates::unfinished_mark)"; fi
}

creates::finish() {
    [[ $sr_creates ]] || return 0
    creates::exists || batch::fail "stage $sr_stage ended without creating $sr_creates" || return
    rm -f -- "$(creates::unfinished_mark)"
}
