# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Putting new runs in place, each exactly once.

launch() {
    local index folders accepted=()
    need_slurm
    base='' snapshot='' asked=''
    trap 'leave; release "$snapshot" "${ids[@]}" "$pin"; [[ $base == "$snapshot" ]] || release "$base" "$pin"' EXIT
    if [[ $project ]]; then offer_base && fact end ''; fi
    if [[ $checked ]]; then facts </dev/null; fi
    receive
    folders=("$upload"/runs/*)
    if [[ -d $upload/snapshot ]]; then folders+=("$upload/snapshot"); fi
    set_visibility "${folders[@]}"
    touch -- "$upload"/runs/*/run.json "${folders[@]}"
    if [[ $project ]]; then store_snapshot; fi
    # By its id, since the runs made here would change what `last` means.
    if [[ $after ]]; then find_run "$after" && after=$found; fi
    for index in "${!ids[@]}"; do launch_one "$index"; done
    if ((${#accepted[@]} == ${#ids[@]})); then answer_as_accepted; else answer "${ids[@]}"; fi
}

# Jobs that sbatch has only just taken are pending, and a busy controller need not be asked for that.
answer_as_accepted() {
    asked=$now selected=("${ids[@]}")
    printf -v queue '%s\036\n' "${accepted[@]}"
    report
}

launch_one() {
    local -r source_run=${source_runs[$1]} dependency=${dependencies[$1]}
    local record doomed='' after_id='' wanted='' sbatch_options=()
    id=${ids[$1]} number=0
    dir=$runs/$id incoming=$upload/runs/$id
    if (($1 > 0)); then so_far=$'\n'"That was $id; the sweep's earlier runs are queued, and the same --id sends the rest."; fi
    if [[ $after ]]; then
        depend "$after"
    elif [[ $source_run ]] && sr::exists "$workdir/active/$source_run"; then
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
        # In the columns of squeue.py.
        printf -v record '%s\037' "$job" PENDING "$dir" '' '' "$now" '' ''
        if ((outcome == 0)) && [[ -z $asked ]]; then accepted+=("$record"); fi
        if ((outcome == 0)) && [[ $wanted ]]; then follow_handover "$job"; fi
    fi
    case ${doomed:-$outcome} in
    2 | 3 | 4)
        # An adopted run may have had a job before, whose results stay.
        if ! sr::exists "$dir/state/claim.0"; then
            unset "marks[${#marks[@]}-1]"
            rm -rf -- "$dir" "$workdir"/{active,recent}/"$id"
        fi
        fail "$outcome" "$said"
        ;;
    30) fail 3 "$said" ;;
    esac
}

# Makes the job wait for a run. Sets `doomed` if that has already ended otherwise than well.
depend() {
    local number job previous submitted
    find_run "$1" && after_id=$found
    [[ $asked ]] || need_queue # once for a whole sweep
    current_job "$after_id"
    if [[ $job ]] && may_be_live; then
        wanted=$(awaited_jobs)
        sbatch_options+=(--dependency="$wanted" --kill-on-invalid-dep=yes)
    elif [[ -z $job ]] && ((submitted + submit_patience >= asked)); then
        fail 3 "$after_id is still being submitted"
    elif [[ ${job_state[${job:-0}]} != COMPLETED ]] &&
        ! grep -qs "\"submission\": $number,.*\"state\": \"succeeded\"" "$runs/$after_id/state/events"; then
        doomed=yes
    fi
}

# After current_job. Slurm cannot mix "and" with "or".
awaited_jobs() {
    local standby
    if [[ -z $dependency ]] && read -r standby 2>/dev/null <"$runs/$after_id/state/standby.$number"; then
        echo "afterok:$job?afterok:$standby"
    else
        echo "afterok:$job${dependency:+,$dependency}"
    fi
}

# A run names its next job and then looks for jobs that wait for it. So either it has found ours, or we now find its.
follow_handover() {
    local number job previous submitted latest said
    while current_job "$after_id" && latest=$(awaited_jobs) && [[ $job && $latest != "$wanted" ]]; do
        wanted=$latest
        said=$(sr::ask scontrol update JobId="$1" Dependency="$wanted" 2>&1) ||
            echo "$after_id has a new job, and Slurm would not let $id wait for that: $said" >&2
    done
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
