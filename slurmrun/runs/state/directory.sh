# shellcheck shell=bash
# Sends the queue and the state files of the `selected` runs. directory.py parses this report.

declare progress_ere # Matches the log lines that show a run's progress.

named='' # Whether the user asked for the selected runs by name.

# Prints the last three progress lines of each selected run that is live or was asked for by name.
# Trainers print them on the first node or on the last.
last_steps() {
    local id attempt prefix log node_names logs=()
    for id in "${selected[@]}"; do
        [[ -e $active/$id || $named ]] || continue
        attempt=0 node_names=() prefix=$id/$path_logs/$path_attempt
        sr::refresh "$id/$path_logs"
        while [[ -d $prefix-$((attempt + 1)) ]]; do attempt=$((attempt + 1)); done
        while ((attempt > 0)) && [[ ! -e $prefix-$attempt/train.0.log ]]; do attempt=$((attempt - 1)); done
        mapfile -t node_names 2>/dev/null <"$prefix-$attempt/$path_node_list"
        for log in "$prefix-$attempt/train."{0,$((${#node_names[@]} - 1))}.log; do
            if [[ -s $log ]]; then logs+=("$log"); fi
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
        printf '%s\0' "$queried_at" "$runs" "$(stat -f -c %T -- "$runs" 2>/dev/null)" "$queue"$'\n' "${selected[*]}"
        cd -- "$runs" 2>/dev/null && for id in "${selected[@]}"; do
            printf '%s\0' "$id/"{"$path_record","$path_events","$path_cancelled"} \
                "$id/"{"$path_submission","$path_claim","$path_ending"}.* "$id/$path_score".{base,trained}
        done | xargs -0r grep -aHs ''
        last_steps
    } | gzip -1
}
