# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Runs share the files of their snapshots, so a job works in a copy, which it may write to.

# state/code.thinned lists the files to bring back. The first release left it empty, which means all that are missing.
code::unpack() {
    local -r draft=$sr_state/code.partial thinned=$sr_state/code.thinned
    local -r copy=(cp -P '--preserve=mode,timestamps' --reflink=auto)
    [[ -L $sr_run_dir/snapshot && (! -d $sr_code || -e $thinned) ]] || return 0
    rm -rf -- "$draft"
    if [[ -d $sr_code && -s $thinned ]]; then
        mkdir -- "$draft" && (cd -- "$sr_run_dir/snapshot" && xargs -d '\n' "${copy[@]}" --parents -t "$draft" -- <"$thinned")
    else
        "${copy[@]}" -RT -- "$sr_run_dir/snapshot/" "$draft"
    fi && chmod -R u+w -- "$draft" && code::fill_from "$draft" && rm -rf -- "$draft" "$thinned"
}

# By renames, so that a kill leaves no half file. What an earlier job of this run left in code/ stays.
code::fill_from() {
    local -A entered=([.]=yes)
    local entry target
    [[ -e $sr_code ]] || { mv -T -- "$1" "$sr_code"; return; }
    while IFS= read -r -d '' entry; do
        target=$sr_code/$entry
        # A folder that was moved has taken its files along, and one that is now a link leads elsewhere.
        [[ ${entered[${entry%/*}]} && ! -L $target ]] || continue
        if [[ -d $target ]]; then entered[$entry]=yes; elif [[ ! -e $target ]]; then mv -T -- "$1/$entry" "$target" || return; fi
    done < <(cd -- "$1" && find . -mindepth 1 -print0 | LC_ALL=C sort -z)
}

# In the run directory: the places in code/ to which the job has made links.
code::linked() {
    {
        find code snapshot/ snapshot/ -type l -printf 'code/%P\t%l\n' | sort | uniq -u | cut -f 1
        find -H "$sr_output" -type l
    } | xargs -r -d '\n' realpath -m --relative-base=code -- | sed 's,^\.$,,; s,^.,/&,; s,^,.,'
}

# Of a copy of over 4 MB, an ended run keeps what the job made, changed or linked to. The rest is in the snapshot.
code::thin() (
    export LC_ALL=C
    cd -- "$sr_run_dir" && [[ ! -e state/code.thinned ]] && (($(du -sk --apparent-size snapshot/ | cut -f 1) > 4096)) || exit
    spare=$(code::unchanged | awk '
        FILENAME != "-" { linked[$0]; next }
        { for (path = $0; !(path in linked);) if (!sub("/[^/]*$", "", path)) { print; next } }' <(code::linked) -)
    [[ $spare ]] && sr::publish state/code.thinned <<<"$spare" && cd code || exit
    xargs -d '\n' rm -f -- <<<"$spare"
    sed -n 's,^\./\(.*\)/[^/]*$,\1,p' <<<"$spare" | sort -ru | xargs -r -d '\n' rmdir -p --
) 2>/dev/null
