# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- What the watchdog has done on each node.

# Keeps a count of the moments at which the stage's processes had read or written. Launchers chatter, and a shell's
# count grows with every program that it starts, so those need a real volume.
probes::count_io() {
    local -r tick=$((sr_hang_after < 100 ? 2 : sr_hang_after > 1500 ? 30 : sr_hang_after / 50))
    local count=0 fine bulk last_fine='' last_bulk=0
    trap 'kill $! 2>/dev/null; exit' TERM
    while sr::run sleep "$tick"; do
        read -r fine bulk < <(node::processes | awk -v ray="$sr_uses_ray" '{
            comm = "/proc/" $1 "/comm"; io = "/proc/" $1 "/io"; name = ""; getline name <comm; close(comm)
            if (name ~ /^(pt_elastic|torchrun|raylet|gcs_server|mpirun|orted|prted|sleep)$/) next
            while ((getline <io) > 0) if ($1 ~ /^(rchar|wchar):/) {
                if (ray || ($1 == "rchar:" && name ~ /sh$/)) bulk += $2; else fine += $2
            }
            close(io)
        } END { printf "%.0f %.0f\n", fine, bulk }')
        if [[ $last_fine ]] && ((fine != last_fine || bulk - last_bulk > tick * 1048576)); then
            echo "io $((++count))" >"$sr_notes/io.$sr_rank"
        fi
        last_fine=$fine last_bulk=$bulk
    done
}

stacks::main() {
    local pid file=$sr_logs/hang.$sr_rank.txt
    PATH=$(job::host_setup >/dev/null 2>&1 && echo "$PATH:")$PATH # py-spy may come with that.
    for pid in $(node::processes | sort -n); do stacks::of "$pid" >"$file.$pid" 2>&1 & done
    wait
    cat -- "$file".[0-9]* >"$file" 2>/dev/null
    rm -f -- "$file".[0-9]*
}

stacks::of() {
    local -r proc=/proc/$1
    local task
    echo "process $1 on $SLURMD_NODENAME, $(sed -n 's/^State:\s*//p' "$proc/status"): $(tr '\0\n' '  ' <"$proc/cmdline" | cut -c 1-200)"
    if [[ $(readlink "$proc/exe") == *python* ]] && command -v py-spy >/dev/null; then
        timeout 20 py-spy dump --nonblocking --pid "$1" | sed 's/^/    /'
    fi
    for task in "$proc"/task/*; do echo "    thread $(<"$task/comm") waits in $(<"$task/wchan")"; done | sort | uniq -c
    sed 's/^/    /' "$proc/stack" 2>/dev/null
}

# torchrun does not pass the signal on, and dies of it, as does any program without a handler. So it goes straight
# to those processes that have one.
signal::main() {
    local root pid mask name pids=()
    local -r bit=$(($(kill -l "$sr_signal") - 1))
    read -r root 2>/dev/null <"$sr_notes/$sr_stage.pid.$sr_rank" || return 0
    for pid in $(sr::with_descendants "$root"); do
        read -r name 2>/dev/null <"/proc/$pid/comm" && mask=$(sed -n 's/^SigCgt:\s*//p' "/proc/$pid/status") || continue
        [[ $pid != "$root" && ! $name =~ ^(pt_elastic|torchrun|ray|raylet|gcs_server|mpirun|orted|prted)$ ]] || continue
        if ((16#${mask: -8} >> bit & 1)); then pids+=("$pid"); fi
    done
    ((${#pids[@]})) || return 0
    if [[ $sr_verdict ]]; then echo "$sr_verdict" >>"$sr_notes/verdict"; fi
    kill -s "$sr_signal" "${pids[@]}" 2>/dev/null || :
}
