# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Steps beside a running job: a terminal, a command, a forwarded connection.

# The arguments of the current stage's step. A fresh allocation is ready once its setup lines have run.
find_step() {
    if [[ -z $fresh || -e $dir/state/attached ]]; then cat -- "$dir/state/attempt-$attempt/step" 2>/dev/null; fi
    return 0
}

beside_job() {
    beside=(srun --jobid="$job" --overlap --quiet --job-name=slurmrun-shell --export=ALL --chdir=/ --nodes=1 --ntasks=1
        --nodelist="$node" --cpus-per-task="$cpus" --mem=0 --kill-on-bad-exit=0 --unbuffered)
}

# In a process group of its own, which is left to tidy up when a client on this machine kills ours.
attach() {
    if [[ $size ]] && ! command -v script >/dev/null; then
        fail 2 'a terminal needs `script` (util-linux) on the login node; without it, run `-- COMMAND </dev/null`'
    fi
    beside_job
    set -m
    {
        # The second cat takes what a lost client no longer does, so that the step is not killed by SIGPIPE.
        attend "$@" | { cat || cat >/dev/null; }
        exit "${PIPESTATUS[0]}"
    } <&0 &
    set +m
    wait $! 2>/dev/null
}

attend() {
    local step watcher status line
    local -r role=(bash "$dir/job.sbatch" --terminal "$@")
    if [[ $size ]]; then
        # srun --pty wants a terminal of its own. The client learns its name from the first line.
        printf -v line '%q ' env "SHELL=$SHELL" "TERM=$term" "${beside[@]}" --pty "${role[@]}"
        exec 3< <(keys 2>/dev/null) # Not on the next line: script would have it for a child, and wait for it.
        SHELL=$BASH script -qefc "stty $size -echo -icanon -icrnl -onlcr; tty; exec $line" /dev/null <&3 3<&- &
    else
        "${beside[@]}" "${role[@]}" <&0 &
    fi
    step=$!
    watch_client "$@" </dev/null >/dev/null &
    watcher=$!
    wait "$step"
    status=$?
    kill "$watcher" 2>/dev/null
    return "$status"
}

# Lines of `keys ESCAPED` and `size TERMINAL ROWS COLUMNS`.
keys() {
    local kind text rows columns
    while read -r kind text rows columns; do
        if [[ $kind == keys ]]; then printf %b "$text"; else stty -F "$text" rows "$rows" cols "$columns"; fi
    done
}

# Only a write shows that the client is gone; it drops these NULs. A signal to srun would kill the node's role before
# that has tidied up, so the terminal's processes are ended first.
watch_client() {
    local beat=0
    trap '' PIPE
    while printf '\0' >&2; do
        if [[ -e $dir/state/attached ]]; then echo "$$ $((beat++))" >"$dir/state/attached"; fi
        sleep 1 2>/dev/null
    done
    exec 2>/dev/null
    for beat in 1 2 3; do
        timeout 60 "${beside[@]}" bash "$dir/job.sbatch" --sweep "$@"
        sleep 5
    done
    kill "$step"
}

# bash cannot close half a socket. Once the client has, the answer may go on until it pauses.
relay() {
    beside_job
    "${beside[@]}" bash -c '
        for host in 127.0.0.1 ::1 "$2" ""; do
            [[ $host ]] || { echo "nothing listens on port $1 of $SLURMD_NODENAME" >&2; exit 0; }
            { exec 3<>"/dev/tcp/$host/$1"; } 2>/dev/null && break
        done
        exec 2>/dev/null
        cat <&3 &
        reader=$!
        {
            cat >&3
            while now=$(<"/proc/$reader/io") && [[ $now != "$before" ]]; do before=$now; sleep 2; done
            kill "$reader"
        } <&0 >/dev/null &
        wait "$reader"
        kill $!
        exit 0' relay "$port" "$address"
}
