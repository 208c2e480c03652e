# shellcheck shell=bash
# Deletes snapshots of code that are no longer used. A snapshot has a folder with one file for each run or launch
# that uses it. The process that manages to remove that folder, once it is empty, deletes the snapshot.

# release SNAPSHOT USER... Drops each user that is not a run linked to this snapshot.
release() {
    local -r folder=$1 users=$1/$path_snapshot_users
    local user unused=()
    [[ $folder ]] || return 0
    for user in "${@:2}"; do
        if [[ $runs/$user/$path_snapshot -ef $folder/$path_snapshot_code ]]; then : >"$users/$user"; else unused+=("$users/$user"); fi
    done
    rm -f -- "${unused[@]}"
    if rmdir -- "$users"; then rm -rf -- "$folder"; fi
} 2>/dev/null

# A launch that was killed, or a run that was deleted by hand, has not released its snapshot.
release_stale_users() {
    local path
    sr::refresh "$runs"
    while IFS= read -r -d '' path; do
        [[ -e $runs/${path##*/} ]] || release "${path%/*/*}" "${path##*/}"
    done < <(find "$snapshots" -mindepth 3 -maxdepth 3 -regex ".*/$path_snapshots/[^/]*/$path_snapshot_users/[^/]*" \
        -mtime +0 -print0 2>/dev/null)
    for path in "$snapshots"/*; do [[ -d $path/$path_snapshot_users ]] || rm -rf -- "$path"; done
}
