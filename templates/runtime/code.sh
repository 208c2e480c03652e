# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Runs share the files of their snapshots, so a job works in a copy, which it may write to.

code::unpack() {
    local -r draft=$sr_state/code.partial
    [[ -L $sr_run_dir/snapshot && (! -d $sr_code || -e $sr_state/code.thinned) ]] || return 0
    rm -rf -- "$draft"
    cp -RP --preserve=mode,timestamps --reflink=auto -T -- "$sr_run_dir/snapshot/" "$draft" &&
        chmod -R u+w -- "$draft" && code::fill_from "$draft" && rm -rf -- "$draft" "$sr_state/code.thinned"
}

# By renames, so that a kill leaves no half file. What an earlier job of this run left in code/ stays.
code::fill_from() {
    local entry target
    [[ -e $sr_code ]] || { mv -T -- "$1" "$sr_code"; return; }
    while IFS= read -r -d '' entry; do
        target=$sr_code/$entry
        # A folder that was moved has taken its files along.
        [[ -e $target || -L $target || ! -d ${target%/*} ]] || mv -T -- "$1/$entry" "$target" || return
    done < <(find "$1" -mindepth 1 -printf '%P\0' | LC_ALL=C sort -z)
}

code::list() { find . -type f \( -perm -u+x -printf x -o -printf - \) -printf '%s/%T@/%P\0'; }

# Of a copy of over 4 MB, an ended run keeps what the job made or changed. The rest is in the snapshot.
code::thin() (
    cd -- "$sr_run_dir/snapshot" && (($(du -sk --apparent-size . | cut -f 1) > 4096)) || exit
    export LC_ALL=C
    : >"$sr_state/code.thinned" || exit
    { code::list && cd -- "$sr_code" && code::list; } | sort -z | uniq -zd | sed -z 's,^[^/]*/[^/]*/,,' |
        (cd -- "$sr_code" && xargs -0r rm -f --)
    find . -mindepth 1 -depth -type d -print0 | (cd -- "$sr_code" && xargs -0r rmdir --)
) 2>/dev/null
