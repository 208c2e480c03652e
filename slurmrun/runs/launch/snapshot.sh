# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Snapshots of code, which share their unchanged files by hard links and are never written to.
# Each has a file in users/ for every run and launch that needs it. Whoever can remove that folder deletes it.

snapshots=$workdir/snapshots
pin=.launch-$HOSTNAME-$$

# Holds the newest snapshot of this project, else of any, as `base`, and tells the client what it has.
offer_base() {
    local newest
    # shellcheck disable=SC2012
    newest=$(cd -- "$snapshots" 2>/dev/null && { ls -td -- "$project"-* || ls -td -- "$visibility"-*; } 2>/dev/null | head -n 1)
    [[ $newest ]] && : 2>/dev/null >"$snapshots/$newest/users/$pin" || return 0
    base=$snapshots/$newest
    fact base "$newest"
    fact 'base files' "$({ cat -- "$base/manifest" && printf '\0' && find "$base/code" ! -type d -printf '%y %s %T@ %P\0'; } 2>/dev/null |
        gzip -1 | base64)"
}

# Sets `snapshot` to the base, or to a new one of the files that came and those that the client kept.
store_snapshot() {
    local problem
    snapshot=$snapshots/$(<"$upload/name")
    [[ -d $upload/snapshot ]] || return 0
    problem=$({
        { [[ ! -s $upload/kept ]] || take_kept --link 2>/dev/null || take_kept --preserve=mode,timestamps; } &&
            : >"$upload/snapshot/users/$pin" && mv -T -- "$upload/snapshot" "$snapshot"
    } 2>&1) || cannot_store "$problem"
}

# Some file systems have no hard links between folders.
take_kept() (cd -- "$base/code" && xargs -0 cp -P "$1" --remove-destination --parents -t "$upload/snapshot/code" -- <"$upload/kept")

# release SNAPSHOT USER...: forgets those that are no run with this snapshot, and deletes it with its last user.
release() {
    local -r folder=$1
    local user gone=()
    [[ $folder ]] || return 0
    for user in "${@:2}"; do
        if [[ $runs/$user/snapshot -ef $folder/code ]]; then : >"$folder/users/$user"; else gone+=("$folder/users/$user"); fi
    done
    rm -f -- "${gone[@]}"
    if rmdir -- "$folder/users"; then rm -rf -- "$folder"; fi
} 2>/dev/null

# A launch that was killed, or a run that was deleted by hand, has not released its snapshot.
release_stale_users() {
    local path
    sr::refresh "$runs"
    while IFS= read -r -d '' path; do
        [[ -e $runs/${path##*/} ]] || release "${path%/users/*}" "${path##*/}"
    done < <(find "$snapshots" -mindepth 3 -maxdepth 3 -regex '.*/snapshots/[^/]*/users/[^/]*' -mtime +0 -print0 2>/dev/null)
    for path in "$snapshots"/*; do [[ -d $path/users ]] || rm -rf -- "$path"; done
}
