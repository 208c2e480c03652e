# shellcheck shell=bash
# ---- Copies the logs and the output to a bucket, during the run and at its end. Nothing in the bucket is ever deleted.

sr_upload_url=''  # the recipe's upload
sr_uploader=''    # the process that uploads
sr_upload_left='' # yes if the last upload is still to be made
sr_skipped=''     # yes if this round has skipped the latest checkpoint

upload::start() {
    [[ -z $sr_uploader ]] || return 0
    upload::keep_sending </dev/null &
    sr_uploader=$!
}

upload::keep_sending() {
    local sr_failing='' sr_note=''
    : "${sr_upload_every:=${SLURMRUN_UPLOAD_EVERY:-180}}"
    trap 'sr_stopping=yes' TERM
    # The first round starts at once, so that a wrong key shows in the log early.
    while [[ -z $sr_stopping ]] && kill -0 $$ 2>/dev/null; do
        sr_note=''
        if storage::try upload::round running; then
            sr_note=${sr_failing:+"the upload to $sr_upload_url works again"} sr_failing=''
        elif [[ -z $sr_failing$sr_stopping ]]; then
            sr_note="warning: the upload to $sr_upload_url failed, and is tried again every $sr_upload_every s: $sr_storage_error"
            sr_failing=yes
        fi
        while [[ -d $sr_run_dir/logs/attempt-$((sr_attempt + 1)) ]]; do sr_attempt=$((sr_attempt + 1)); done
        if [[ $sr_note ]]; then sr::log "$sr_note" 2>>"$sr_run_dir/logs/attempt-$sr_attempt/slurmrun.log"; fi
        storage::run sleep "$sr_upload_every"
    done
}

upload::stop() {
    if [[ $sr_uploader ]]; then
        storage::stop "$sr_uploader"
        wait "$sr_uploader" 2>/dev/null
    fi
    sr_uploader=''
    upload::release
}

upload::release() { rm -rf -- "$sr_state/upload/held" "$sr_output/.slurmrun-upload"; }

upload::advice() { printf 'nothing is lost; to send it again, run on the cluster: bash %q --upload' "$sr_run_dir/job.sbatch"; }

# upload::finish STATE, before the end is recorded. A job that Slurm is stopping has only seconds, so it records
# its end first, and leaves this to upload::in_time_left.
upload::finish() {
    storage::load_secrets
    sr_upload_left=yes
    [[ -z $sr_stopping && $sr_source != slurm && $1 != cancelled ]] || return 0
    trap 'sr_stopping=yes' TERM INT HUP
    upload::stop
    sr::log "uploading to $sr_upload_url"
    if storage::retry "the upload to $sr_upload_url" upload::round "$1"; then
        sr::log "uploaded to $sr_upload_url"
    elif [[ $sr_stopping && $1 == succeeded ]] && (outcome::ask_slurm && [[ $sr_requeued && $sr_kind != cancel ]]); then
        outcome::leave 'back in the queue, with only the upload left to do'
    else
        sr_reason+="${sr_reason:+; }the upload to $sr_upload_url failed: $sr_storage_error; $(upload::advice)"
    fi
    sr_upload_left=$sr_stopping
}

upload::in_time_left() {
    local sr_stopping='' sr_timer=0
    [[ $sr_upload_left ]] || return 0
    sr::log "uploading for as long as Slurm allows; if that is too short, $(upload::advice)"
    upload::stop
    (
        if storage::try upload::round "$1"; then
            sr::log "uploaded to $sr_upload_url"
        else
            sr::log "warning: the upload to $sr_upload_url failed: $sr_storage_error"
        fi
    ) &
    sr_uploader=$! sr_timer=$((SECONDS + ${sr_kill_wait:-30}))
    while ((SECONDS < sr_timer)) && kill -0 "$sr_uploader" 2>/dev/null; do sleep 0.1; done
    upload::stop
}

# `bash RUN_DIR/job.sbatch --upload`, with the keys in the environment.
upload::main() {
    local sr_ended=''
    sr_home=${HOME-} sr_run_dir=$(dirname -- "$(realpath -- "$0")")
    sr::locate
    [[ -d $sr_state ]] || sr::die 'this works only with the job.sbatch in a run directory'
    sr_ended=$(grep -sE '"event": "(start|end)"' "$sr_state/events" | tail -n 1)
    [[ $sr_ended == *'"event": "end"'* || ! -e $sr_workdir/active/${sr_run_dir##*/} ]] ||
        sr::die 'the run has not ended, and uploads by itself'
    if [[ $sr_ended == *'"state": "succeeded"'* ]]; then sr_ended=succeeded; else sr_ended=failed; fi
    trap 'sr_stopping=yes' TERM INT HUP
    trap upload::release EXIT
    rm -f -- "$sr_state"/upload/sent.*
    storage::retry "the upload to $sr_upload_url" upload::round "$sr_ended" ||
        sr::die "the upload to $sr_upload_url failed: $sr_storage_error"
    sr::log "uploaded to $sr_upload_url"
}

# upload::round running|STATE. The files that name a checkpoint are read before it is sent, and sent after it.
upload::round() {
    local -r notes=$sr_state/upload tracker=checkpoints/$sr_tracker
    local failed=0 latest=''
    sr_skipped=''
    bucket::open "$sr_upload_url"
    mkdir -p -- "$notes" && rm -f -- "$notes"/{tracker,progress}
    sr::exists "$sr_output/$tracker" && cp -p -- "$sr_output/$tracker" "$notes/tracker" 2>/dev/null
    latest=$(checkpoints::number_in "$notes/tracker")
    if [[ $sr_progress_file ]]; then cp -p -- "$sr_output/$sr_progress_file" "$notes/progress" 2>/dev/null; fi
    bucket::rclone copy --local-no-check-updated "$sr_run_dir/logs" "$sr_remote/logs" || return
    [[ -d $sr_output ]] || return 0
    upload::checkpoints "$1" "$latest" || failed=1
    { upload::rest "$1" && ((failed == 0)); } || return
    [[ $sr_skipped ]] || { upload::marker tracker "$tracker" && upload::marker progress "$sr_progress_file"; }
}

upload::marker() {
    [[ ! -s $sr_state/upload/$1 ]] || bucket::rclone copyto --checksum "$sr_state/upload/$1" "$sr_remote/output/$2"
}

# upload::checkpoints STATE LATEST: uploads the complete ones, the newest first.
upload::checkpoints() {
    local number name is_newest=yes
    while read -r number name; do
        if upload::is_complete "$1" "$2" "$number" "$name" "$is_newest"; then
            upload::checkpoint "$name" </dev/null
            case $? in
            1) return 1 ;;
            2) if [[ -z $2 || $number == "$2" ]]; then sr_skipped=yes; fi ;;
            esac
            if [[ $number == "$2" && -z $sr_skipped ]]; then upload::marker tracker "checkpoints/$sr_tracker" || return; fi
        fi
        is_newest=''
    done < <(checkpoints::list)
}

# upload::is_complete STATE LATEST NUMBER NAME IS_NEWEST. Without a tracker, only the newest folder is in doubt.
upload::is_complete() {
    local -r progress=$sr_state/upload/progress
    if [[ $2 ]]; then
        (($3 <= $2))
    else
        [[ -z $5 || $1 == succeeded ]] ||
            [[ -e $progress && -z $(find "$sr_output/checkpoints/$4" -newer "$progress" -print -quit) ]]
    fi
}

upload::fingerprint() { { echo "$sr_upload_url" && find "$1" -type f -printf '%P %s %T@\n' | LC_ALL=C sort; } 2>/dev/null | cksum; }

# Whether checkpoints.keep may be removing this one.
upload::is_expired() {
    local -r newest=$(checkpoints::latest)
    [[ $sr_checkpoints_kept && $newest ]] &&
        checkpoints::list | awk -v newest="$newest" '$1 <= newest { print $2 }' | tail -n "+$((sr_checkpoints_kept + 1))" |
        grep -qxF "$1"
}

# The upload reads hard links if the file system has them, so that pruning cannot remove the files meanwhile.
# The status is 2 if the checkpoint is already being removed or changed.
upload::checkpoint() {
    local -r folder=$sr_output/checkpoints/$1 sent=$sr_state/upload/sent.$1
    local -r fingerprint=$(upload::fingerprint "$folder")
    local held status=0
    [[ $(cat -- "$sent" 2>/dev/null) != "$fingerprint" ]] || return 0
    for held in "$sr_state/upload/held" "$sr_output/.slurmrun-upload" "$folder"; do
        upload::release
        if [[ $held == "$folder" ]] || cp -al -- "$folder" "$held" 2>/dev/null; then break; fi
    done
    if [[ ! -d $folder || $(upload::fingerprint "$folder") != "$fingerprint" ]] || upload::is_expired "$1"; then
        status=2
    elif bucket::rclone copy "$held" "$sr_remote/output/checkpoints/$1" &&
        [[ $(upload::fingerprint "$held") == "$fingerprint" ]]; then
        echo "$fingerprint" >"$sent"
    else
        status=1
    fi
    upload::release
    return "$status"
}

upload::literal() { printf '%s\n' "$1" | sed 's/[][\\*?{}]/\\&/g'; }

# While the job runs, a file that may be partly written is left for later, unless it is of a kind that only grows.
upload::rest() {
    local -r output=$(realpath -- "$sr_output") workdir=$(realpath -- "$sr_workdir")
    local -r growing='*{.log,.out,.jsonl,.csv,.tsv,.txt,tfevents*}'
    local rules=(
        --filter '- /checkpoints/{{((global_)?step|iter|checkpoint|ckpt|epoch)?[_-]?[0-9]+}}/**'
        --filter "- /checkpoints/$sr_tracker" --filter '- /model.partial*/**' --filter '- /.slurmrun-upload/**'
        --filter '- state/secrets*'
    )
    if [[ -f $sr_output/$sr_progress_file ]]; then rules+=(--filter "- /$(upload::literal "$sr_progress_file")"); fi
    if [[ $workdir/ == "$output"/* ]]; then rules+=(--filter "- $(upload::literal "${workdir#"$output"}")/{runs,cache}/**"); fi
    if [[ $output == "$(realpath -- "$sr_run_dir")" ]]; then rules+=(--filter '- /state/**'); fi
    if [[ $1 != running ]]; then
        bucket::rclone copy "${rules[@]}" "$output" "$sr_remote/output"
        return
    fi
    rules+=(--filter '- *.{tmp,partial}' --filter '- *.{tmp,partial}/**')
    bucket::rclone copy "${rules[@]}" --filter "+ $growing" --filter '- *' --local-no-check-updated "$output" "$sr_remote/output" &&
        bucket::rclone copy "${rules[@]}" --filter "- $growing" --min-age "$(upload::settled_age)s" "$output" "$sr_remote/output"
}

# Prints the age from which a file is uploaded. A file that is older than the tracker or the progress file may belong to
# the checkpoint that they name, so it must not arrive after them.
upload::settled_age() {
    local age=$((sr_upload_every < 30 ? sr_upload_every : 30)) now=0 written
    printf -v now '%(%s)T' -1
    while read -r written; do
        if ((now - written - 1 < age)); then age=$((now - written - 1)); fi
    done < <(stat -c %Y -- "$sr_state"/upload/{tracker,progress} 2>/dev/null)
    echo $((age > 0 ? age : 0))
}
