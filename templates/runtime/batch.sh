# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- The batch job: claims the run directory, runs the stages, and records how they ended.

# `slurmrun launch` passes the run directory and the number of this submission; a job adds its own id
# for its successor.
batch::main() {
    [[ $SLURM_JOB_ID ]] || sr::die 'this is a batch script: submit it with sbatch'
    sr_home=$HOME sr_run_dir=$1 sr_submission=${2:-0}
    batch::forget_enclosing_job
    if [[ -z $sr_run_dir ]]; then batch::make_run; fi
    sr::refresh "$sr_run_dir" "$sr_run_dir"/{state,logs}
    sr::locate
    batch::stay_ended "$sr_submission"
    if [[ $3 ]]; then sr::hook handover::take_over "$3" || exit 1; fi
    batch::claim || exit 1
    # Slurm hands this on to every step. In a private run, the folder's own mode keeps everyone out.
    if [[ $sr_visibility == group ]]; then umask 027 && chmod 750 -- "$sr_run_dir"; fi
    sr_slurm_log=$(readlink "/proc/$$/fd/2")
    sr_slurm_log_size=$(stat -c %s -- "$sr_slurm_log" 2>/dev/null)
    trap 'sr_stopping=yes' TERM INT HUP
    trap '[[ -z $sr_watchdog ]] || kill -USR1 "$sr_watchdog"' USR1
    trap outcome::on_exit EXIT
    sr::hook notify::load_secrets
    until batch::attempt; do
        outcome::judge
        batch::react
    done
    outcome::reset
    sr_exit_code=0
    outcome::end succeeded
}

# An end is final, although Slurm can start a job after it. The status is for the jobs that wait for this one.
batch::stay_ended() {
    local end
    end=$(grep -s "\"event\": \"end\", \"submission\": $1," "$sr_state/events") || return 0
    [[ $end == *'"state": "succeeded"'* ]]
    exit
}

# Returns only if there is to be another attempt in this allocation.
batch::react() {
    if [[ $sr_kind == stopped || ($sr_requeued && $sr_kind != cancel) ]]; then
        sr::hook restart::count_requeue
        outcome::leave "$sr_reason"
    fi
    sr::has restart::decide && restart::decide || outcome::give_up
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
    mkdir -p -- "$sr_workdir"/{runs,active,recent,by-hand} || sr::die "cannot write to $sr_workdir"
    printf -v id '%s-%(%m%d)T-%04x' "$sr_slug" -1 $(((RANDOM << 1 ^ SLURM_JOB_ID) % 65536))
    if [[ -e $sr_workdir/runs/$id ]]; then id+=-$SLURM_JOB_ID; fi
    sr_run_dir=$sr_workdir/runs/$id
    mkdir -m 700 -- "$sr_run_dir" && mkdir -- "$sr_run_dir"/{state,logs} || sr::die "cannot make $sr_run_dir"
    echo "$id" >"$by_hand"
    : >"$sr_workdir/recent/$id"
    : >"$sr_run_dir/state/by-hand"
    printf '{"t": %(%s)T, "job": "%s"}\n' -1 "$SLURM_JOB_ID" >"$sr_run_dir/state/submission.0"
    for name in "${sr_secrets[@]}" "${sr_optional_secrets[@]}"; do
        if [[ ${!name} ]]; then batch::store_secret "$name" "$sr_run_dir/state/secrets"; fi
    done
    commit=$([[ $sr_code ]] && git -C "$sr_code" rev-parse HEAD 2>/dev/null) && commit=\"$commit\" || commit=null
    job::record "$id" "$commit" | sr::publish "$sr_run_dir/run.json"
    sr::log "run $id; its logs are in $sr_run_dir/logs"
}

batch::store_secret() {
    (umask 077 && : >>"$2")
    [[ $(stat -c %a -- "$2") == ?00 ]] || sr::die "$sr_workdir ignores file modes, so others could read the secret $1"
    printf '%s=%s\0' "$1" "${!1}" >>"$2"
}

# After a time-out, sbatch may have queued the job twice. The first to start owns the run.
batch::claim() {
    local -r claim=$sr_state/claim.$sr_submission
    [[ ! -e $sr_state/submission.$((sr_submission + 1)) ]] || return
    sr::create "$claim" "$SLURM_JOB_ID" || sr::exists "$claim" || [[ ! -d $sr_state ]] || disk::exit
    [[ $(cat -- "$claim" 2>/dev/null) == "$SLURM_JOB_ID" ]] || return
    : >"$sr_workdir/active/${sr_run_dir##*/}"
    cmp -s -- "$0" "$sr_run_dir/job.sbatch" || sr::publish "$sr_run_dir/job.sbatch" <"$0"
}

batch::attempt() {
    local name no_code=''
    local -r is_restart=$sr_attempt
    sr_attempt=0
    while [[ -e $sr_run_dir/logs/attempt-$((sr_attempt + 1)) ]]; do sr_attempt=$((sr_attempt + 1)); done
    sr::locate
    outcome::reset
    if [[ -e $sr_logs ]]; then outcome::close_lost_attempt; fi
    if sr::exists "$sr_state/cancelled"; then outcome::reset && outcome::end cancelled; fi
    if ! { disk::reserve && sr::hook restart::begin_attempt; } && [[ -z $sr_stopping ]]; then
        disk::blame
        outcome::give_up
    fi
    outcome::reset
    if [[ -e $sr_logs ]]; then sr_attempt=$((sr_attempt + 1)) && sr::locate; fi
    sr_stage='' sr_failed_rank=''
    if ! (trap '' TERM INT HUP && mkdir -p -- "$sr_logs" "$sr_notes"); then disk::blame && outcome::give_up; fi
    exec >>"$sr_logs/slurmrun.log" 2>&1
    sr::event start attempt "$sr_attempt" output "$sr_output"
    sr::log "attempt $sr_attempt, job $SLURM_JOB_ID, on $SLURM_JOB_NODELIST"
    : >"$sr_notes/verdict"
    # Ahead of the notification, whose command may be in the code.
    sr::hook code::unpack || no_code=yes
    if [[ -z $is_restart ]]; then
        sr::hook notify::send start running "attempt $sr_attempt started on $SLURM_JOB_NODELIST"
        sr::hook standby::submit
        sr::hook deadline::read
    fi
    mkdir -p -- "$sr_output" || batch::fail "cannot make the output directory $sr_output" || return
    # So that `model: run:ID` finds it.
    if [[ ! -e $sr_run_dir/output ]]; then ln -sT -- "$sr_output" "$sr_run_dir/output"; fi
    [[ -z $no_code ]] || batch::fail "cannot copy the code to $sr_code; is the disk full?" || return
    [[ -z $sr_code || -d $sr_code ]] || batch::fail "the code is missing: there is no $sr_code" || return
    sr::hook modules::write_all || batch::fail "cannot write to $sr_notes; is the disk full?" || return
    for name in "${sr_secrets[@]}"; do
        grep -qsz "^$name=" "$sr_state/secrets" || batch::fail "the secret $name was not set at submission" || return
    done
    sr::hook upload::start
    sr::hook download::all || return
    sr::hook ray::make_token
    survey::run && sr::hook shared::locate && stages::run_all
}

# Notes a fault that another attempt would meet again, and fails.
batch::fail() {
    outcome::set error setup-error user "$1"
    sr::log "error: $1"
    return 1
}
