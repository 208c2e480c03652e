# shellcheck shell=bash disable=SC2015,SC2034,SC2154
declare -A offsets

# Sends the new bytes of a run's logs: a line "PATH NODE OFFSET LENGTH", then that many bytes.
# `offsets` has what the client has seen, so a reconnection goes on where it was.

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

send_new() {
    local index sizes from length
    ((${#files[@]})) || return 0
    mapfile -t sizes < <(stat -c %s -- "${files[@]}")
    for index in "${!files[@]}"; do
        from=${offsets[${files[index]}]:-0} length=$((sizes[index] - from))
        ((length > 0)) || continue
        echo "${files[index]} ${file_nodes[index]} $from $length" || exit
        # Padded, so that a file that shrinks meanwhile cannot break the framing.
        { tail -c "+$((from + 1))" -- "${files[index]}" && yes ''; } 2>/dev/null | head -c "$length"
        offsets[${files[index]}]=${sizes[index]}
    done
}

logs() {
    local -r deadline=$((SECONDS + seconds))
    local live
    cd -- "$runs/$id/logs" || fail 2 "run $id has been removed"
    if [[ $tail ]]; then list_attempt "$attempt" && skip_to_tail; fi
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
