# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# The queue, and then the run directories. In this order, a job that ends in between is not taken for lost.

declare -A job_state job_ending job_in_dir

read_queue() {
    local job state dir code end record
    now
    : "${asked:=$now}"
    queue=$(SLURM_TIME_FORMAT=%s sr::ask squeue --noheader --all --states=all --user="$UID" --Format="$squeue_format" 2>&1) ||
        return
    sr::refresh "$workdir/active"
    asked=$now job_state=() job_ending=() job_in_dir=()
    while IFS= read -r -d $'\036' record; do
        IFS=$'\037' read -r -d '' job state dir code end _ <<<"$record"
        job=${job##*$'\n'}
        [[ $job ]] || continue
        job_state[$job]=$state job_ending[$job]="$job|$state|$code|$end" job_in_dir[$dir/]+=" $job"
    done <<<"$queue"
}

need_queue() {
    need_slurm
    read_queue || fail 3 "Slurm does not answer: ${queue##*$'\n'}"
}

is_live() { [[ $1 && ${job_state[$1]} && " $final_states " != *" ${job_state[$1]} "* ]]; }

# After current_job. A job that Slurm's answer lacks may be newer than that answer.
may_be_live() {
    if [[ ${job_state[${job:-0}]} ]]; then
        is_live "$job"
    else
        ((submitted + (job ? 0 : submit_patience) >= asked)) || is_live "$previous"
    fi
}

# Sets `number`, `submitted` and `job` for the latest submission of a run, and `previous` to the job before. The job
# that claimed a submission counts first.
current_job() {
    local -r state=$runs/$1/state
    local line known=' ' candidate
    number=0 job='' submitted=0
    sr::refresh "$state"
    while :; do
        line='' previous=$job
        read -r line 2>/dev/null <"$state/submission.$number"
        if [[ $line =~ \"job\":\ \"([0-9]+) ]]; then job=${BASH_REMATCH[1]}; else job=''; fi
        [[ -e $state/submission.$((number + 1)) ]] || break
        known+="$job " number=$((number + 1))
    done
    if [[ $line =~ \"t\":\ ([0-9]+) ]]; then submitted=${BASH_REMATCH[1]}; else submitted=$asked; fi
    if read -r line 2>/dev/null <"$state/claim.$number"; then job=$line; fi
    if [[ $job ]]; then
        # A job that was lost with its first node could not name its successor, which waits in the queue.
        if ! is_live "$job" && [[ -e $workdir/active/$1 ]] && read -r candidate 2>/dev/null <"$state/standby.$number" &&
            is_live "$candidate" && [[ ${job_state[$job]} != CANCELLED && ! -e $state/cancelled && ! -e $state/ending.$number ]] &&
            ! grep -qs "\"event\": \"end\", \"submission\": $number," "$state/events"; then
            number=$((number + 1)) previous=$job job=$candidate submitted=$asked
            sr::create "$state/submission.$number" "{\"t\": $asked, \"job\": \"$job\"}"
        fi
        return 0
    fi
    for candidate in ${job_in_dir[$runs/$1/]}; do
        if [[ $known != *" $candidate "* ]] && is_live "$candidate"; then job=$candidate; fi
    done
}

# A job that never started, or was killed outright, could not tidy up. This keeps Slurm's word on it, which Slurm
# soon forgets, and removes its secrets.
settle_ended_runs() {
    local marker id number job previous submitted line
    local -A forgotten=()
    for marker in "$workdir"/active/*; do
        id=${marker##*/}
        [[ -e $marker ]] || continue
        [[ -d $runs/$id ]] || sr::exists "$runs/$id" || { rm -f -- "$marker" && continue; }
        current_job "$id"
        if may_be_live; then continue; fi
        rm -f -- "$runs/$id"/state/secrets*
        if [[ $job && ${job_state[$job]} ]]; then
            keep_ending "$id/state/ending.$number" "${job_ending[$job]}"
        else
            forgotten[${job:-none-$id}]=$id/state/ending.$number
        fi
    done
    ((${#forgotten[@]})) || return 0
    while IFS= read -r line; do
        job=${line%%|*}
        if [[ $job && ${forgotten[$job]} && $line =~ \|(${final_states// /|})[\ \|] ]]; then
            keep_ending "${forgotten[$job]}" "$line" && unset "forgotten[$job]"
        fi
    done < <(SLURM_TIME_FORMAT=%s timeout 20 sacct --noheader --parsable2 --allocations \
        --format=JobIDRaw,State,ExitCode,End --jobs="$(printf '%s\n' 1 "${!forgotten[@]}" | grep -x '[0-9]*' | paste -sd ,)" 2>/dev/null)
    for job in "${!forgotten[@]}"; do
        # Accounting may lag, so it is asked again for a while.
        if ! read -r line 2>/dev/null <"$runs/${forgotten[$job]}"; then
            sr::create "$runs/${forgotten[$job]}" "${job%none-*}|||$asked"
        elif [[ $line != *'|||'* ]] || ((asked - ${line##*|} > 300)); then
            unmark "${forgotten[$job]}"
        fi
    done
}

keep_ending() { sr::create "$runs/$1.$$" "$2" && mv -f -- "$runs/$1.$$" "$runs/$1" && unmark "$1"; }

# unmark ID/state/ending.NUMBER. The run may have been resumed meanwhile.
unmark() {
    local -r id=${1%%/*}
    rm -f -- "$workdir/active/$id"
    if sr::exists "$runs/$id/state/submission.$((${1##*.} + 1))"; then : >"$workdir/active/$id"; fi
}

# The last step lines of the live runs among those selected, or of the few that were asked for by name. Trainers
# print on the first node or the last.
last_steps() {
    local id attempt nodes logs=()
    for id in "${selected[@]}"; do
        [[ -e $workdir/active/$id || $named ]] || continue
        attempt=0 nodes=()
        sr::refresh "$id/logs"
        while [[ -d $id/logs/attempt-$((attempt + 1)) ]]; do attempt=$((attempt + 1)); done
        while ((attempt > 0)) && [[ ! -e $id/logs/attempt-$attempt/train.0.log ]]; do attempt=$((attempt - 1)); done
        mapfile -t nodes 2>/dev/null <"$id/logs/attempt-$attempt/nodes"
        for attempt in "$id/logs/attempt-$attempt/train."{0,$((${#nodes[@]} - 1))}.log; do
            if [[ -s $attempt ]]; then logs+=("$attempt"); fi
        done
    done
    ((${#logs[@]})) || return 0
    tail -v -c 65536 -- "${logs[@]}" | tr '\r' '\n' | LC_ALL=C grep -aE -e '^==> [^ ]*log <==$' -e "${progress_ere:-^$}" | awk '
        function flush(i) { for (i = count > 3 ? count - 2 : 1; i <= count; i++) print id "/progress:" kept[i % 3]; count = 0 }
        /^==> [^ ]*log <==$/ { flush(); id = $2; sub("/.*", "", id); next }
        { kept[++count % 3] = $0 }
        END { flush() }'
}

report() {
    local id
    {
        printf '%s\0' "$asked" "$runs" "$(stat -f -c %T -- "$runs" 2>/dev/null)" "$queue"$'\n' "${selected[*]}"
        cd -- "$runs" 2>/dev/null && for id in "${selected[@]}"; do
            printf '%s\0' "$id"/run.json "$id"/state/{events,cancelled,submission.*,claim.*,ending.*,score.base,score.trained}
        done | xargs -0r grep -aHs ''
        last_steps
    } | gzip -1
}

# Up to `pause` tenths of a second, without a call to Slurm, unless one of the runs ends sooner.
await_change() {
    local id watched=()
    for id; do if [[ -e $workdir/active/$id ]]; then watched+=("$workdir/active/$id"); fi; done
    for (( ; pause > 0; pause -= 3)); do
        sleep 0.3
        sr::refresh "$workdir/active"
        for id in "${watched[@]}"; do [[ -e $id ]] || return 0; done
    done
}

status() {
    local -r named=$1
    await_change "$@"
    need_queue
    settle_ended_runs
    select_runs "$@"
    report
}
