# shellcheck shell=bash
# Sends one line with the size in KiB, and then a tar archive of a run's record, logs and results.

declare id output   # The run, and its output folder.
declare checkpoints # Whether to include checkpoints, and exports that are unfinished or have been replaced.

fetch() {
    local skip=() parts=()
    cd -- "$runs/$id" || fail 2 "run $id has been removed"
    if [[ -z $checkpoints ]]; then
        skip=(--exclude="./$path_checkpoints" --exclude='./checkpoint-[0-9]*')
        skip+=(--exclude="./$path_partial_model*" --exclude="./$path_replaced_model-*")
    fi
    sr::refresh . "$output"
    if [[ -d $output ]]; then parts=(-C "$output" .); fi
    {
        { printf '%s\0' "$path_logs" && job_files; } | du -sk --apparent-size --files0-from=- &&
            (cd -- "$output" && du -sk --apparent-size "${skip[@]}" .)
    } 2>/dev/null | awk '{ total += $1 } END { printf "%d\n", total }'
    tar -cf - --hard-dereference --anchored "${skip[@]}" --transform="s,^\.,$path_output,S" --warning=no-file-changed \
        "$path_record" "$path_script" "$path_logs" --null --files-from=<(job_files) "${parts[@]}"
    # Status 1 only means that a file of a live run grew while tar read it.
    (($? <= 1))
}
