# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Sends a line with the size in KiB, then a tar archive of a run's record and logs, and of what its job wrote.

fetch() {
    local skip=() parts=()
    cd -- "$runs/$id" || fail 2 "run $id has been removed"
    if [[ -z $checkpoints ]]; then
        skip=(--exclude=./checkpoints --exclude='./checkpoint-[0-9]*' --exclude='./model.partial*' --exclude='./model.before-*')
    fi
    sr::refresh . "$output"
    if [[ -d $output ]]; then parts=(-C "$output" .); fi
    { { printf 'logs\0' && job_files; } | du -sk --apparent-size --files0-from=- && (cd -- "$output" && du -sk --apparent-size "${skip[@]}" .); } 2>/dev/null |
        awk '{ total += $1 } END { printf "%d\n", total }'
    tar -cf - --hard-dereference --anchored "${skip[@]}" --transform='s,^\.,output,S' --warning=no-file-changed \
        run.json job.sbatch logs --null --files-from=<(job_files) "${parts[@]}"
    # 1 means that a live run's file grew while it was read.
    (($? <= 1))
}
