# shellcheck shell=bash disable=SC2015,SC2034,SC2154
declare -A offsets

# Sends the new bytes of a run's logs: a line "PATH NODE OFFSET LENGTH", then that many bytes.
# `offsets` has what the client has seen, so a reconnection goes on where it was.
# With a `pattern` the length is 0, and lines "DISTANCE:TEXT" follow: the matches, each with its place after OFFSET.

# Sets `files` and `file_nodes`, in the order in which the stages ran.
list_attempt() {
    local -r folder=attempt-$1
    local stages=() name rank
    nodes=() files=() file_nodes=()
    mapfile -t nodes 2>/dev/null <"$folder/nodes"
    mapfile -t stages 2>/dev/null <"$folder/stages"
    for name in "${stages[@]}"; do
        [[ -z $stage || $stage == "$name" ]] || continue
        for rank in "${!nodes[@]}"; do
            [[ -z $node || $node == "$rank" || $node == "${nodes[rank]}" ]] || continue
            if [[ -e $folder/$name.$rank.log ]]; then files+=("$folder/$name.$rank.log") file_nodes+=("${nodes[rank]}"); fi
        done
    done
    for name in "$folder/slurmrun.log" slurm.log; do
        if [[ -e $name ]]; then files+=("$name") file_nodes+=(-); fi
    done
}

# Skips all but the last `tail` lines of each node.
skip_to_tail() {
    local index size lines bytes
    local -A left=()
    for ((index = ${#files[@]} - 1; index >= 0; index--)); do
        : "${left[${file_nodes[index]}]:=$tail}"
        size=$(stat -c %s -- "${files[index]}")
        read -r lines bytes < <(tail -n "${left[${file_nodes[index]}]}" -- "${files[index]}" | wc -lc)
        if ((bytes)) && [[ $(tail -c 1 -- "${files[index]}" | tr -c '\n' x) ]]; then lines=$((lines + 1)); fi
        left[${file_nodes[index]}]=$((lines < left[${file_nodes[index]}] ? left[${file_nodes[index]}] - lines : 0))
        offsets[${files[index]}]=$((size > bytes ? size - bytes : 0))
        echo "${files[index]} - ${offsets[${files[index]}]} 0"
    done
}

# FILE FROM TO. Each drawing of a progress bar is a line.
lines_between() { tail -c "+$(($2 + 1))" -- "$1" | head -c "$(($3 - $2))" | tr '\r' '\n'; } 2>/dev/null

# FILE FROM SIZE. Sets `end`. While a log grows, a line that is half written waits for its other half.
find_end() {
    end=$3
    ((seconds)) || return 0
    end=$(($3 + 1 - $({ lines_between "$1" "$(($3 - $2 > 1048576 ? $3 - 1048576 : $2))" "$3"; echo; } | tail -n 1 | wc -c)))
}

# Skips all but the last `tail` matches of each node, looking ever further back, so that a huge log is seldom read.
skip_to_last_matches() {
    local index file wanted end from span found
    local -A left=()
    for ((index = ${#files[@]} - 1; index >= 0; index--)); do
        file=${files[index]} wanted=${left[${file_nodes[index]}]:-$tail} found=()
        find_end "$file" 0 "$(stat -c %s -- "$file")"
        for ((span = 1048576, from = end; wanted && from && ${#found[@]} <= wanted; span *= 16)); do
            from=$((end > span ? end - span : 0))
            # One more than is wanted, since the first line may be a part of one.
            mapfile -t found < <(lines_between "$file" "$from" "$end" | search -b 2>/dev/null | tail -n "$((wanted + 1))" | cut -d : -f 1)
        done
        if ((${#found[@]} > wanted)); then found=("${found[@]:1}"); fi
        left[${file_nodes[index]}]=$((wanted - ${#found[@]}))
        offsets[$file]=$((${#found[@]} ? from + found[0] : end))
        echo "$file - ${offsets[$file]} 0"
    done
}

# FILE NODE FROM SIZE
send_matches() {
    local end
    find_end "$1" "$3" "$4"
    ((end > $3)) || return 0
    echo "$1 $2 $3 0" || exit
    lines_between "$1" "$3" "$end" | search -b 2>/dev/null | cut -b -1048576
    echo "$1 $2 $end 0" || exit
    offsets[$1]=$end
}

send_new() {
    local index sizes from length
    ((${#files[@]})) || return 0
    mapfile -t sizes < <(stat -c %s -- "${files[@]}")
    for index in "${!files[@]}"; do
        from=${offsets[${files[index]}]:-0} length=$((sizes[index] - from))
        ((length > 0)) || continue
        if [[ $pattern ]]; then
            send_matches "${files[index]}" "${file_nodes[index]}" "$from" "${sizes[index]}"
            continue
        fi
        echo "${files[index]} ${file_nodes[index]} $from $length" || exit
        # Padded, so that a file that shrinks meanwhile cannot break the framing.
        { tail -c "+$((from + 1))" -- "${files[index]}" && yes ''; } 2>/dev/null | head -c "$length"
        offsets[${files[index]}]=${sizes[index]}
    done
}

logs() {
    local -r deadline=$((SECONDS + seconds))
    local live
    if [[ $pattern ]]; then check_pattern; fi
    cd -- "$runs/$id/logs" || fail 2 "run $id has been removed"
    if [[ $tail ]]; then
        list_attempt "$attempt"
        if [[ $pattern ]]; then skip_to_last_matches; else skip_to_tail; fi
    fi
    while :; do
        live=''
        if ((SECONDS < deadline)) && [[ -e $workdir/active/$id ]]; then live=yes; fi
        while [[ $later_attempts && -d attempt-$((attempt + 1)) ]]; do
            list_attempt "$attempt" && send_new
            attempt=$((attempt + 1))
        done
        list_attempt "$attempt" && send_new
        [[ $live ]] || return 0
        sleep 0.3
    done
}
