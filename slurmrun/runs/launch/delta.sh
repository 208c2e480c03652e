# shellcheck shell=bash
# Creates a snapshot of code from an earlier one (the base) and the files that have changed.
# Snapshots share their unchanged files through hard links, so they are never modified.

launch_user=.launch-$HOSTNAME-$$ # The name under which this launch keeps a snapshot from being deleted.

# Sets `base` to the newest snapshot of this project, or else of any project, and sends its file list to the client.
offer_base() {
    local newest
    # shellcheck disable=SC2012 # ls sorts by time, and these names have no special characters.
    newest=$(cd -- "$snapshots" 2>/dev/null && { ls -td -- "$project"-* || ls -td -- "$visibility"-*; } 2>/dev/null | head -n 1)
    [[ $newest ]] && : 2>/dev/null >"$snapshots/$newest/$path_snapshot_users/$launch_user" || return 0
    base=$snapshots/$newest
    fact base "$newest"
    fact 'base files' "$({ cat -- "$base/$path_snapshot_manifest" && printf '\0' &&
        find "$base/$path_snapshot_code" ! -type d -printf '%y %s %T@ %P\0'; } 2>/dev/null | gzip -1 | base64)"
}

# Sets `snapshot` to the base if nothing has changed. Otherwise it stores a new snapshot.
store_snapshot() {
    local output
    snapshot=$snapshots/$(<"$upload/name")
    [[ -d $upload/snapshot ]] || return 0
    output=$({
        # Some file systems do not support hard links between folders.
        { [[ ! -s $upload/kept ]] || copy_unchanged --link 2>/dev/null || copy_unchanged --preserve=mode,timestamps; } &&
            : >"$upload/snapshot/$path_snapshot_users/$launch_user" && mv -T -- "$upload/snapshot" "$snapshot"
    } 2>&1) || cannot_store "$output"
}

# copy_unchanged CP_OPTION
copy_unchanged() (
    cd -- "$base/$path_snapshot_code" &&
        xargs -0 cp -P "$1" --remove-destination --parents -t "$upload/snapshot/$path_snapshot_code" -- <"$upload/kept"
)
