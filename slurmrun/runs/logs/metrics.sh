# shellcheck shell=bash disable=SC2154
# The step lines and samples that the client has not seen. `offsets` and `seen` say how far it has read.
declare -A offsets seen

# The size of a log up to its last whole line, since the rest may still be on its way.
whole_size() {
    local -r from=$(($2 > 65536 ? $2 - 65536 : 0))
    local -r partial=$({ tail -c "+$((from + 1))" -- "$1" | head -c $(($2 - from)) | tr '\r' '\n' && echo; } | tail -n 1 | wc -c)
    echo $(($2 - partial + 1))
}

metrics() {
    export LC_ALL=C step_ere bar_ere
    local file size from
    cd -- "$runs/$id/logs" || fail 2 "run $id has been removed"
    while read -r size file; do
        from=${offsets[$file]:-0}
        ((size > from)) || continue
        if [[ $live ]]; then size=$(whole_size "$file" "$size"); fi
        ((size > from)) || continue
        echo "log $file $size"
        # Of a bar's countless drawings, only the last ahead of each step line is sent, or the last of each step where
        # the bar shows one. Lines are cut ahead of grep, which holds each in memory.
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
    done < <(stat -c '%s %n' -- attempt-*/train.*.log 2>/dev/null | sort -k 2V)
    for file in ../state/samples/*; do
        [[ -f $file ]] || continue
        echo "node ${file##*/}"
        awk -v seen="${seen[${file##*/}]:-0}" '$1 > seen { print "sample " $0 }' "$file"
    done
}
