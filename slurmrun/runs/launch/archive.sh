# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Taking in the archive of a launch or a resume.

upload='' marks=()

leave() { rm -rf -- ${upload:+"$upload"} "${marks[@]}"; }

# Unpacks standard input into `upload`.
receive() {
    local problem
    unset "${hidden[@]}" # Or sbatch would copy the secrets into the job's environment, which Slurm stores.
    if [[ $visibility == group ]]; then umask 027; fi
    problem=$(mkdir -p -- "$runs" "$workdir"/{active,recent,incoming,snapshots} 2>&1) || cannot_store "$problem"
    prune_recent
    find "$workdir/incoming" -mindepth 1 -maxdepth 1 -mtime +1 -exec rm -rf -- {} + 2>/dev/null
    problem=$(mktemp -d -- "$workdir/incoming/XXXXXXXX" 2>&1) || cannot_store "$problem"
    upload=$problem
    if ((${#hidden[@]})); then need_private_files; fi
    # Once begun, a submission is seen through even if the client goes away.
    trap : HUP PIPE INT
    problem=$(tar -xzf - -C "$upload" --no-same-owner --warning=no-timestamp 2>&1) && [[ -s $upload/end ]] ||
        cannot_store "$problem"
}

# Some network and FUSE file systems give every file the same mode.
need_private_files() {
    local probe
    probe=$(mktemp -- "$upload/XXXXXX" 2>/dev/null) || return 0 # The upload will meet the same fault, and name it.
    [[ $(stat -c %a -- "$probe") == ?00 ]] ||
        fail 2 "$workdir ignores file modes, so other accounts could read ${hidden[*]}. Choose another workdir"
}

# A repeat of a launch that has its jobs needs no room, and must not be told that it failed.
cannot_store() {
    local -r cause=${1%%$'\n'*}
    if ((${#ids[@]})) && all_have_jobs; then answer "${ids[@]}" && exit; fi
    if [[ $cause =~ No\ space|[Qq]uota|Wrote\ only ]]; then fail 2 "there is no room in $workdir; free some, and try again ($cause)"; fi
    fail 2 "the upload cannot be stored in $workdir: $cause"
}

all_have_jobs() {
    local id
    for id in "${ids[@]}"; do
        [[ -e $runs/$id/run.json ]] && { [[ $asked ]] || read_queue; } && current_job "$id" && [[ $job ]] || return
    done
    echo "run $id exists already, so nothing was submitted" >&2
}

# The mode of the run's own folder is what lets others in, or keeps them out.
set_visibility() { if [[ $visibility == group ]]; then chmod 750 -- "$@"; else chmod 700 -- "$@"; fi; }
