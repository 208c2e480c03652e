# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Submitting a run exactly once.

leave() { rm -rf -- ${upload:+"$upload"} "${marks[@]}"; }

# Unpacks standard input into `upload`.
receive() {
    local problem
    unset "${hidden[@]}" # Or sbatch would copy the secrets into the job's environment, which Slurm stores.
    if [[ $visibility == group ]]; then umask 027; fi
    problem=$(mkdir -p -- "$runs" "$workdir"/{active,recent,incoming} 2>&1) || cannot_store "$problem"
    prune_recent
    find "$workdir/incoming" -mindepth 1 -maxdepth 1 -mtime +1 -exec rm -rf -- {} + 2>/dev/null
    problem=$(mktemp -d -- "$workdir/incoming/XXXXXXXX" 2>&1) || cannot_store "$problem"
    upload=$problem
    # Once begun, a submission is seen through even if the client goes away.
    trap : HUP PIPE INT
    problem=$(tar -xzf - -C "$upload" --no-same-owner --warning=no-timestamp 2>&1) && [[ -s $upload/end ]] ||
        cannot_store "$problem"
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

note_submission() {
    now
    printf '{"t": %d%s%s}\n' "$now" "${1:+, \"job\": \"$1\"}" "${after_id:+, \"after\": \"$after_id\"}"
}

record_job() {
    note_submission "$1" 1<>"$dir/state/new.$$" && mv -f -- "$dir/state/new.$$" "$dir/state/submission.$number"
}

# submit SCRIPT. Returns 0 with a job; else 2, 3 or 4 with none; or 30 if there is no telling.
submit() {
    local try output line numbers
    local -r log=$dir/logs/slurm.log
    # The job's record gets its room now, in case the disk fills meanwhile.
    if ! { : >"$workdir/active/$id" && echo >"$dir/state/new.$$"; } 2>/dev/null; then
        said="there is no room in $workdir; free some, and try again"
        return 2
    fi
    for try in 1 2 3; do
        # Not from a working directory that may be gone.
        output=$(cd / && exec sbatch --parsable --chdir="$dir" --output="${log//%/%%}" "${sbatch_options[@]}" \
            "$1" "$dir" "$number" 2>"$upload/said" </dev/null)
        outcome=$? said='' numbers=()
        if [[ -s $upload/said ]]; then said=$(<"$upload/said"); fi
        while read -r line; do
            if [[ ${line%$'\r'} =~ ^(Submitted\ batch\ job\ )?([0-9]+)(\;.*|\ on\ cluster\ .*)?$ ]]; then numbers+=("${BASH_REMATCH[2]}"); fi
        done <<<"$output"
        if ((outcome == 0 && ${#numbers[@]} == 1)); then
            job=${numbers[0]}
        else
            # The job may be there all the same. It is known by its directory, as sites rewrite comments.
            job=''
            read_queue && answered=yes || answered=''
            current_job "$id"
            if [[ -z $job ]] && ((outcome == 0 && ${#numbers[@]})); then job=${numbers[${#numbers[@]} - 1]}; fi
        fi
        if [[ $job ]]; then
            if [[ $said ]]; then printf '%s\n' "$said" >&2; fi
            record_job "$job"
            return 0
        fi
        said=${said:-${output:-sbatch ended with status $outcome}}
        if [[ $said == *'Unable to contact slurm controller'* ]] && ((try == 1)); then return 3; fi
        [[ $outcome == 0 || $said =~ timed\ out|Zero\ Bytes|[Cc]onnection|temporarily|Unable\ to\ contact ]] || return 4
        [[ $answered && $outcome != 0 ]] || return 30
        sleep "$try"
        read_queue && current_job "$id"
        if [[ $job ]]; then record_job "$job" && return 0; fi
    done
    return 3
}

# Makes the job wait for a run. Sets `doomed` if that has already ended otherwise than well.
depend() {
    local number job submitted standby wanted
    find_run "$1" && after_id=$found
    need_queue
    current_job "$after_id"
    if is_live "$job"; then
        wanted=afterok:$job${dependency:+,$dependency}
        if [[ -z $dependency ]] && read -r standby 2>/dev/null <"$runs/$after_id/state/standby.$number"; then
            wanted+="?afterok:$standby"
        fi
        sbatch_options+=(--dependency="$wanted" --kill-on-invalid-dep=yes)
    elif [[ -z $job ]] && ((submitted + submit_patience >= asked)); then
        fail 3 "$after_id is still being submitted"
    elif [[ ${job_state[${job:-0}]} != COMPLETED ]] &&
        ! grep -qs "\"submission\": $number,.*\"state\": \"succeeded\"" "$runs/$after_id/state/events"; then
        doomed=yes
    fi
}

answer() {
    read_queue || queue=''
    selected=("$@")
    report
}

# Another launch with this id came first. It may still be at work, or have died before sbatch;
# only in that case is the run ours to submit.
adopt() {
    local waited
    for ((waited = 0; waited < 60; waited++)); do
        need_queue
        [[ -d $dir ]] || fail 3 "another launch of $id has just failed"
        current_job "$id"
        if [[ $job || -e $dir/state/ending.$number && -e $dir/state/cancelled ]]; then
            echo "run $id exists already, so nothing was submitted" >&2
            return 1
        fi
        [[ -e $dir/state/submitting ]] && ((submitted + submit_patience >= asked)) || break
        sleep 1
    done
    if [[ -e $incoming/state/secrets ]]; then mv -f -- "$incoming/state/secrets" "$dir/state/"; fi
    rm -f -- "$dir/state/ending.$number"
    record_job ''
}

launch() {
    local index
    need_slurm
    upload='' base='' snapshot='' asked='' marks=()
    trap 'leave; release "$snapshot" "${ids[@]}" "$pin"; [[ $base == "$snapshot" ]] || release "$base" "$pin"' EXIT
    if [[ $project ]]; then offer_base; fi
    if [[ $checked ]]; then facts; elif [[ $project ]]; then fact end ''; fi
    receive
    if [[ $project ]]; then store_snapshot; fi
    set_visibility "$upload"/runs/*
    touch -- "$upload"/runs/*/run.json "$upload"/runs/*
    # By its id, since the runs made here would change what `last` means.
    if [[ $after ]]; then find_run "$after" && after=$found; fi
    for index in "${!ids[@]}"; do launch_one "$index"; done
    answer "${ids[@]}"
}

launch_one() {
    local -r source_run=${source_runs[$1]} dependency=${dependencies[$1]}
    local doomed='' after_id='' sbatch_options=()
    id=${ids[$1]} number=0
    dir=$runs/$id incoming=$upload/runs/$id
    if [[ $after ]]; then
        depend "$after"
    elif [[ $source_run && -e $workdir/active/$source_run ]]; then
        depend "$source_run"
    fi
    { note_submission >"$incoming/state/submission.0" && : >"$incoming/state/submitting" &&
        { [[ -z $snapshot ]] || : >"$snapshot/users/$id"; }; } 2>/dev/null || cannot_store 'No space left for a new run'
    # Newer Slurm makes the log folder of a stray job, even where its run was removed.
    if [[ -d $dir && ! -e $dir/state ]]; then rm -f -- "$dir/logs/slurm.log" && rmdir -- "$dir/logs" 2>/dev/null; fi
    if ! mv -T -- "$incoming" "$dir" 2>/dev/null; then
        [[ -e $dir/run.json ]] || fail 2 "$dir is in the way, and is not a run"
        adopt || return 0
    fi
    marks+=("$dir/state/submitting")
    : >"$workdir/recent/$id"
    if [[ $doomed ]]; then
        rm -f -- "$dir"/state/secrets*
        echo "$now" >"$dir/state/cancelled"
        echo "|CANCELLED||$now" >"$dir/state/ending.0"
        echo "$after_id did not succeed, so $id is cancelled" >&2
    else
        submit "$dir/job.sbatch"
        outcome=$?
    fi
    if (($1 > 0)); then said+=$'\n'"That was $id; the sweep's earlier runs are queued, and the same --id sends the rest."; fi
    case ${doomed:-$outcome} in
    2 | 3 | 4) unset "marks[${#marks[@]}-1]" && rm -rf -- "$dir" "$workdir"/{active,recent}/"$id" && fail "$outcome" "$said" ;;
    30) fail 3 "$said" ;;
    esac
}

# `number` is the next submission's, as the client saw it: of two who resume at once, one finds it taken.
resume() {
    local -r next=$number
    local name
    need_slurm
    upload='' marks=() ids=()
    trap leave EXIT
    receive
    dir=$runs/$id incoming=$upload/runs/$id
    (set -o noclobber && exec >"$dir/state/submission.$next" && { note_submission || rm -- "$dir/state/submission.$next"; }) 2>/dev/null
    outcome=$?
    [[ -e $dir/state/submission.$next ]] || cannot_store 'No space left for the submission'
    if ((outcome)); then
        echo "run $id has been resumed already" >&2
        answer "$id"
        return
    fi
    rm -f -- "$dir"/state/secrets*
    if [[ -e $incoming/state/secrets ]]; then mv -- "$incoming/state/secrets" "$dir/state/"; fi
    for name in cancelled budget ${train_again:+done.train}; do mv -- "$dir/state/$name" "$incoming/state/" 2>/dev/null; done
    submit "$incoming/job.sbatch"
    outcome=$?
    if ((outcome && outcome != 30)); then
        rm -f -- "$dir/state/"{"submission.$next","new.$$"} "$dir"/state/secrets* "$workdir/active/$id"
        mv -- "$incoming"/state/* "$dir/state/" 2>/dev/null
        fail "$outcome" "$said"
    fi
    mv -f -- "$incoming"/{job.sbatch,run.json} "$dir/"
    touch -- "$dir/run.json" "$workdir/recent/$id"
    set_visibility "$dir"
    ((outcome == 0)) || fail 3 "$said"
    answer "$id"
}
