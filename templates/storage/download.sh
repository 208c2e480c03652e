# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Code, model and dataset from a bucket or the hub. Each version of a model or dataset has a folder of its own
# in the cache, named after its listing, so a changed source disturbs no live run.

download::all() {
    if [[ $sr_code_url && ! -d $sr_run_dir/code ]]; then download::code || return; fi
    if [[ $sr_model_url ]]; then download::cached model "$sr_model_url" "$sr_model" || return; fi
    if [[ $sr_dataset_url ]]; then download::cached dataset "$sr_dataset_url" "$sr_dataset" || return; fi
    sr::locate
}

# A run keeps the version that it began with.
download::locate() {
    local kind setting url path
    for kind in model dataset; do
        setting=sr_${kind}_url
        { IFS= read -r url && IFS= read -r path; } 2>/dev/null <"$sr_state/download.$kind" || continue
        [[ $url == "${!setting}" && -e $path ]] || continue
        printf -v "sr_$kind" %s "$path"
        printf -v "sr_has_$kind" %s "$path"
    done
}

download::code() {
    local -r sr_draft=$sr_state/code.partial sr_listing=$sr_state/listing
    local file
    sr::log "fetching the code from $sr_code_url"
    mkdir -p -- "$sr_draft"
    download::step list code "$sr_code_url" "$sr_listing" || return
    download::step fetch code "$sr_code_url" "$sr_listing" "$sr_draft" || return
    while IFS= read -r -d '' file; do download::mend_script "$file"; done < <(find "$sr_draft" -type f -print0)
    rm -f -- "$sr_listing"
    : >"$sr_state/code.fetched" # What changes after this is the job's work.
    mv -T -- "$sr_draft" "$sr_run_dir/code" || batch::fail "cannot make $sr_run_dir/code"
}

# A bucket keeps no modes, and is often filled from Windows. The rule is that of code sent with a launch.
download::mend_script() {
    local LC_ALL=C start first edits=''
    local -r mark=$'\357\273\277'
    IFS= read -r -d '' -n 500 start <"$1"
    first=${start%%$'\n'*}
    if [[ ${start#"$mark"} == '#!'* ]]; then chmod +x -- "$1"; elif [[ ! $1 =~ \.(sh|bash|sbatch|slurm)$ ]]; then return; fi
    if [[ $start == "$mark"* ]]; then edits="1s/^$mark//;"; fi
    if [[ $first == *$'\r' ]]; then edits+='s/\r$//'; fi
    if [[ $edits ]] && ! IFS= read -r -d '' -n 1048577 start <"$1"; then LC_ALL=C sed -i -e "$edits" -- "$1"; fi
}

# download::cached KIND URL PATH
download::cached() {
    local -r sr_listing=$sr_state/listing sr_pinned=sr_has_$1 sr_endpoint=sr_${2%%:*}_endpoint
    local -r sr_newest=$3.newest-$(sha256sum <<<"${!sr_endpoint}" | cut -c 1-8)
    local sr_version sr_folder
    [[ ${!sr_pinned} != "$3" ]] || return 0
    sr_folder=$(cat -- "$sr_newest" 2>/dev/null)
    if [[ ! -e $sr_folder ]]; then
        download::step list "$1" "$2" "$sr_listing" || return
    elif ! download::ask_briefly "$1" "$2"; then
        [[ -z $sr_storage_final$sr_stopping ]] || download::fail "$1" "$2" || return
        sr::log "warning: $2 does not answer, so the $1 is the copy last seen there, $sr_folder: $sr_storage_error"
        printf '%s\n' "$2" "$sr_folder" | sr::publish "$sr_state/download.$1"
        return
    fi
    sr_version=$({ echo "$1 $2" && cat -- "$sr_listing"; } | sha256sum | cut -c 1-12)
    sr_folder=$3.$sr_version
    if [[ -d $sr_folder ]]; then
        sr::log "the $1 $2 is in the cache: $sr_folder"
    else
        lock::make_once "$sr_folder" "$1-$sr_version" download::fill "$1" "$2" || return
    fi
    if [[ $(head -n 1 -- "$sr_listing") == object ]]; then sr_folder+=/${2##*/}; fi
    rm -f -- "$sr_listing"
    echo "$sr_folder" | sr::publish "$sr_newest"
    printf '%s\n' "$2" "$sr_folder" | sr::publish "$sr_state/download.$1"
}

# The folder gets its name once it is whole. What a failure leaves is for the next try, of any run, to go on with.
download::fill() {
    sr::log "fetching the $1 from $2 into $sr_folder"
    mkdir -p -- "$sr_folder.partial" || batch::fail "cannot make $sr_folder.partial" || return
    download::step fetch "$1" "$2" "$sr_listing" "$sr_folder.partial" || return
    mv -T -- "$sr_folder.partial" "$sr_folder" || batch::fail "cannot make $sr_folder"
}

download::store() { if [[ $1 == hf://* ]]; then echo hub; else echo bucket; fi; }

# With a copy at hand, an outage is not worth a long wait.
download::ask_briefly() {
    local -r sr_usual=${sr_storage_patience:-${SLURMRUN_STORAGE_PATIENCE:-30}}
    local sr_storage_patience=$sr_usual
    storage::retry "fetching $2" "$(download::store "$2")::list" "$1" "$2" "$sr_listing"
}

# download::step list|fetch KIND URL ...
download::step() { storage::retry "fetching $3" "$(download::store "$3")::$1" "${@:2}" || download::fail "$2" "$3"; }

download::fail() {
    batch::fail "cannot fetch the $1 from $2: $sr_storage_error"
    if [[ -z $sr_storage_final ]]; then outcome::set crash storage-unreachable transient "$sr_reason"; fi
    return 1
}
