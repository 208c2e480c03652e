# shellcheck shell=bash disable=SC2034,SC2154
# ---- A stage's `creates`: the file by which it counts as done, whoever made it.

creates::exists() {
    if [[ $sr_creates == /* ]]; then
        sr::exists "$sr_creates"
    else
        sr::exists "$sr_output/$sr_creates" || { [[ $sr_code ]] && sr::exists "$sr_code/$sr_creates"; }
    fi
}

# Tells other runs that a file which exists was left half written.
creates::unfinished_mark() {
    local path=$sr_creates
    [[ $path == /* ]] || path=$sr_output/$path
    echo "$sr_workdir/cache/unfinished-$(sha256sum <<<"$path" | cut -c 1-16)"
}

# In this order, since the mark is made before the file.
creates::is_whole() { [[ $sr_creates ]] && creates::exists && ! sr::exists "$(creates::unfinished_mark)"; }

creates::begin() {
    if [[ $sr_creates ]]; then mkdir -p -- "$sr_workdir/cache" && : >"$(creates::unfinished_mark)"; fi
}

creates::finish() {
    [[ $sr_creates ]] || return 0
    creates::exists || batch::fail "stage $sr_stage ended without creating $sr_creates" || return
    rm -f -- "$(creates::unfinished_mark)"
}
