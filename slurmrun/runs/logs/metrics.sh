# shellcheck shell=bash
# Sends the step lines and the device samples that the client does not have yet.

declare id live          # The run, and whether its logs may still grow.
declare step_ere bar_ere # These match step lines and progress bars.
declare -A offsets seen  # How much of each log the client has, and the time of its last sample from each node.

# complete_size FILE SIZE. Prints the size up to the last complete line, because the rest may still be being written.
complete_size() {
    local -r from=$(($2 > 65536 ? $2 - 65536 : 0))
    local -r partial=$({ tail -c "+$((from + 1))" -- "$1" | head -c $(($2 - from)) | tr '\r' '\n' && echo; } | tail -n 1 | wc -c)
    echo $(($2 - partial + 1))
}

metrics() {
    export LC_ALL=C step_ere bar_ere
    local file size from
    cd -- "$runs/$id/$path_logs" || fail 2 "run $id has been removed"
    while read -r size file; do
        from=${offsets[$file]:-0}
        ((size > from)) || continue
        if [[ $live ]]; then size=$(complete_size "$file" "$size"); fi
        ((size > from)) || continue
        echo "log $file $size"
        # A progress bar is updated very often. Only its last update before each step line is sent, or its last update
        # for each step if the bar shows the step. Long lines are truncated, because grep keeps a whole line in memory.
        tail -c "+$((from + 1))" -- "$file" | head -c $((size - from)) | tr '\r' '\n' | cut -b -50000 |
            grep -aE -e "$step_ere" -e "$bar_ere" | awk '
                match($0, /step=[0-9]+/) && /\] *$/ && $0 ~ ENVIRON["bar_ere"] {
                    if (substr($0, RSTART, RLENGTH) != step) flush()
                    step = substr($0, RSTART, RLENGTH); bar = $0; drawn = 1; next
                }
                drawn { flush() }
                $0 !~ ENVIRON["step_ere"] { if (total($0) != total(bar)) other = bar; bar = $0; next }
                { flush(); print "line " $0 }
                END { flush() }
                function total(line) { return match(line, /\/[0-9]+ \[/) ? substr(line, RSTART, RLENGTH) : "" }
                function flush() { if (other != "") print "line " other; if (bar != "") print "line " bar; other = bar = drawn = "" }'
    done < <(stat -c '%s %n' -- "$path_attempt"-*/train.*.log 2>/dev/null | sort -k 2V)
    for file in "../$path_samples"/*; do
        [[ -f $file ]] || continue
        echo "node ${file##*/}"
        awk -v seen="${seen[${file##*/}]:-0}" '$1 > seen { print "sample " $0 }' "$file"
    done
}
