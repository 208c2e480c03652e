# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- The batch job: claims the run directory, runs the stages, and records how they ended.

# `slurmrun launch` passes the run directory and the number of this submission.
batch::main() {
    [[ $SLURM_JOB_ID ]] || sr::die 'this is a batch script: submit it with sbatch'
    sr_home=$HOME sr_run_dir=$1 sr_submission=${2:-0}
    batch::forget_enclosing_job
    if [[ -z $sr_run_dir ]]; then batch::make_run; fi
    sr::locate
    batch::claim || exit 1
    trap 'sr_stopping=yes' TERM INT HUP
    trap batch::finish EXIT
    batch::attempt
}

# A job that is submitted from inside another inherits settings that would steer our srun.
batch::forget_enclosing_job() {
    unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}" "${!SLURM_MEM_PER_@}" "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" \
        "${!SRUN_@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!PMI_@}" "${!PMIX_@}" SLURM_DISTRIBUTION \
        SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_HINT SLURM_LABELIO SLURM_EXIT_ERROR SLURM_EXCLUSIVE \
        SLURM_EXACT SLURM_GRES SLURM_TIME_FORMAT SLURM_EXPORT_ENV SLURMRUN_NODE_TAG
}

batch::make_run() {
    job::settings
    local -r by_hand=$sr_workdir/by-hand/$SLURM_JOB_ID
    local id commit name
    # A requeued job goes on with the run that it made.
    if ((SLURM_RESTART_COUNT)) && read -r id 2>/dev/null <"$by_hand"; then
        sr_run_dir=$sr_workdir/runs/$id
        return
    fi
    mkdir -p -- "$sr_workdir"/{runs,active,by-hand} || sr::die "cannot write to $sr_workdir"
    printf -v id '%s-%(%m%d)T-%04x' "$sr_slug" -1 $(((RANDOM << 1 ^ SLURM_JOB_ID) % 65536))
    if [[ -e $sr_workdir/runs/$id ]]; then id+=-$SLURM_JOB_ID; fi
    sr_run_dir=$sr_workdir/runs/$id
    mkdir -m 700 -- "$sr_run_dir" && mkdir -- "$sr_run_dir"/{state,logs} || sr::die "cannot make $sr_run_dir"
    echo "$id" >"$by_hand"
    printf '{"t": %(%s)T, "job": "%s"}\n' -1 "$SLURM_JOB_ID" >"$sr_run_dir/state/submission.0"
    for name in "${sr_secrets[@]}"; do
        if [[ ${!name} ]]; then (umask 077 && printf '%s=%s\0' "$name" "${!name}" >>"$sr_run_dir/state/secrets"); fi
    done
    commit=$([[ $sr_code ]] && git -C "$sr_code" rev-parse HEAD 2>/dev/null) && commit=\"$commit\" || commit=null
    job::record "$id" "$commit" | sr::publish "$sr_run_dir/run.json"
    sr::log "run $id; its logs are in $sr_run_dir/logs"
}

# After a time-out, sbatch may have queued the job twice. The first to start owns the run.
batch::claim() {
    local -r claim=$sr_state/claim.$sr_submission
    [[ ! -e $sr_state/submission.$((sr_submission + 1)) ]] || return
    sr::create "$claim" "$SLURM_JOB_ID" || [[ $(cat -- "$claim" 2>/dev/null) == "$SLURM_JOB_ID" ]] || return
    : >"$sr_workdir/active/${sr_run_dir##*/}"
    cmp -s -- "$0" "$sr_run_dir/job.sbatch" || sr::publish "$sr_run_dir/job.sbatch" <"$0"
}

batch::attempt() {
    local name
    sr_attempt=0
    while [[ -e $sr_run_dir/logs/attempt-$sr_attempt ]]; do sr_attempt=$((sr_attempt + 1)); done
    sr::locate
    mkdir -p -- "$sr_logs" "$sr_notes" || sr::die "cannot write to $sr_run_dir"
    exec >>"$sr_logs/slurmrun.log" 2>&1
    sr::event start attempt "$sr_attempt" output "$sr_output"
    sr::log "attempt $sr_attempt, job $SLURM_JOB_ID, on $SLURM_JOB_NODELIST"
    mkdir -p -- "$sr_output" || batch::fail "cannot make the output directory $sr_output" || return
    [[ -z $sr_code || -d $sr_code ]] || batch::fail "the code is missing: there is no $sr_code" || return
    for name in "${sr_secrets[@]}"; do
        grep -qsz "^$name=" "$sr_state/secrets" || batch::fail "the secret $name was not set at submission" || return
    done
    sr::hook ray::make_token
    survey::run && sr::hook shared::locate && stages::run_all && sr_succeeded=yes
}

# Notes why the attempt failed, and fails.
batch::fail() {
    sr_reason=$1 sr_exit_code=${2:-1}
    sr::log "error: $1"
    return 1
}

# What Slurm did to the job, if anything. Steps may die of it before the signal reaches this shell.
batch::interruption() {
    local job
    job=" $(timeout 20 scontrol --oneliner show job "$SLURM_JOB_ID" 2>/dev/null) "
    job=" ${job#* UserId=}" # The name comes before this, and may hold anything.
    if [[ $job =~ \ Restarts=([0-9]+) ]] && ((BASH_REMATCH[1] > SLURM_RESTART_COUNT)); then
        echo requeued
    elif [[ $job == *' Reason=TimeLimit '* || $job == *' JobState=TIMEOUT '* ]]; then
        echo timeout
    elif [[ $job == *' Reason=NodeDown '* || $job == *' JobState=NODE_FAIL '* ]]; then
        echo node-failure
    elif [[ $job =~ \ PreemptTime=[0-9] ]]; then
        echo preempted
    elif [[ $sr_stopping || -e $sr_state/cancelled || $job =~ \ JobState=(COMPLETING|CANCELLED) ]]; then
        echo cancelled
    fi
}

batch::finish() {
    local interruption=''
    trap '' TERM INT HUP
    if [[ -z $sr_succeeded ]]; then interruption=$(batch::interruption); fi
    case $interruption in
    requeued)
        sr::log 'Slurm has put the job back in the queue'
        sr::event requeued
        exit 1
        ;;
    timeout) batch::end timeout '' 'the time limit was reached' ;;
    cancelled) batch::end cancelled '' '' ;;
    preempted) batch::end failed '' 'the job was preempted' ;;
    node-failure) batch::end failed '' 'a node failed' ;;
    esac
    if [[ $sr_succeeded ]]; then batch::end succeeded 0 ''; fi
    batch::end failed "${sr_exit_code:-1}" "${sr_reason:-the batch script stopped early}"
}

# batch::end STATE EXIT_CODE REASON
batch::end() {
    rm -f -- "$sr_state"/secrets*
    sr::log "$1${3:+: $3}"
    sr::event end state "$1" exit_code "$2" reason "$3"
    rm -f -- "$sr_workdir/active/${sr_run_dir##*/}"
    exit "${2:-1}"
}
