# shellcheck shell=bash
# ---- Runs share the files of their snapshots, so each job works in its own copy, which it can write to.

# state/code.thinned lists the files to bring back. The first release left it empty, which means all that are missing.
code::unpack() {
    local -r partial=$sr_state/code.partial thinned=$sr_state/code.thinned
    local -r copy=(cp -P '--preserve=mode,timestamps' --reflink=auto)
    [[ -L $sr_run_dir/snapshot && (! -d $sr_code || -e $thinned) ]] || return 0
    rm -rf -- "$partial"
    if [[ -d $sr_code && -s $thinned ]]; then
        mkdir -- "$partial" && (cd -- "$sr_run_dir/snapshot" && xargs -d '\n' "${copy[@]}" --parents -t "$partial" -- <"$thinned")
    else
        "${copy[@]}" -RT -- "$sr_run_dir/snapshot/" "$partial"
    fi && chmod -R u+w -- "$partial" && code::fill_from "$partial" && rm -rf -- "$partial" "$thinned"
}

# Files are renamed into place, so a killed job leaves no partial file. Files from an earlier job of this run stay.
code::fill_from() {
    local -A entered=([.]=yes)
    local entry target=''
    [[ -e $sr_code ]] || { mv -T -- "$1" "$sr_code"; return; }
    while IFS= read -r -d '' entry; do
        target=$sr_code/$entry
        # A folder that was moved has taken its files along, and one that is now a link points elsewhere.
        [[ ${entered[${entry%/*}]-} && ! -L $target ]] || continue
        if [[ -d $target ]]; then entered[$entry]=yes; elif [[ ! -e $target ]]; then mv -T -- "$1/$entry" "$target" || return; fi
    done < <(cd -- "$1" && find . -mindepth 1 -print0 | LC_ALL=C sort -z)
}

# In the run directory: prints the paths in code/ that the job has made links to.
code::linked() {
    {
        find code snapshot/ snapshot/ -type l -printf 'code/%P\t%l\n' | sort | uniq -u | cut -f 1
        find -H "$sr_output" -type l
    } | xargs -r -d '\n' realpath -m --relative-base=code -- | sed 's,^\.$,,; s,^.,/&,; s,^,.,'
}

# If the copy is over 4 MB, an ended run keeps only what the job made, changed or linked to. The rest is in the
# snapshot.
code::thin() (
    local unchanged=''
    # shellcheck disable=SC2030,SC2031  # The locale is meant to change only in this subshell.
    export LC_ALL=C
    cd -- "$sr_run_dir" || exit
    { [[ ! -e state/code.thinned ]] && (($(du -sk --apparent-size snapshot/ | cut -f 1) > 4096)); } || exit
    unchanged=$(code::unchanged | awk '
        FILENAME != "-" { linked[$0]; next }
        { for (path = $0; !(path in linked);) if (!sub("/[^/]*$", "", path)) { print; next } }' <(code::linked) -)
    { [[ $unchanged ]] && sr::publish state/code.thinned <<<"$unchanged"; } || exit
    cd code || exit
    xargs -d '\n' rm -f -- <<<"$unchanged"
    sed -n 's,^\./\(.*\)/[^/]*$,\1,p' <<<"$unchanged" | sort -ru | xargs -r -d '\n' rmdir -p --
) 2>/dev/null
