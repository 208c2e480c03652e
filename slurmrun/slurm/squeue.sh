# shellcheck shell=bash
# The user's own jobs, from one squeue. squeue.py defines the columns and the final states.

# By job id: its state, and "JOB|STATE|EXIT|END". By working directory, with a final slash: its job ids.
declare -A job_state job_ending jobs_in_dir
queue='' queried_at='' # squeue's output or error, and the time just before it was started.

read_queue() {
    local job state dir code end record now
    printf -v now '%(%s)T' -1
    : "${queried_at:=$now}"
    queue=$(SLURM_TIME_FORMAT=%s sr::ask squeue --noheader --all --states=all --user="$UID" --Format="$squeue_format" 2>&1) ||
        return
    sr::refresh "$active"
    queried_at=$now job_state=() job_ending=() jobs_in_dir=()
    while IFS= read -r -d $'\036' record; do
        IFS=$'\037' read -r -d '' job state dir code end _ <<<"$record"
        job=${job##*$'\n'}
        [[ $job ]] || continue
        job_state[$job]=$state jobs_in_dir[$dir/]+=" $job"
        # shellcheck disable=SC2034 # Only tracking.sh reads it.
        job_ending[$job]="$job|$state|$code|$end"
    done <<<"$queue"
}

need_queue() {
    need_slurm
    read_queue || fail_no_answer "$queue"
}

# is_live JOB. Whether the job was in the queue and had not ended.
is_live() { [[ $1 && ${job_state[$1]} && " $final_states " != *" ${job_state[$1]} "* ]]; }
