# shellcheck shell=bash disable=SC2034,SC2154
# ---- Samples of this node's CPU, memory and devices, a line each: T SINCE HOST DEVICES and a full stop.
# SINCE changes after a break, so that a gap still shows once the file has been thinned.

samples::record() {
    local -r file=$sr_state/samples/$SLURMD_NODENAME every=${sr_sample_every:-10}
    local now since last=0 count=0 pause=1 busy total host devices
    trap 'kill $! 2>/dev/null; exit' TERM
    mkdir -p -- "${file%/*}"
    samples::read_host
    while sr::run sleep "$pause"; do
        pause=$every
        printf -v now '%(%s)T' -1
        if ((now - last > 2 * every + 2)); then since=$now; fi
        last=$now
        samples::read_host
        devices=$(sr::hook accelerator::sample)
        echo "$now $since $host ${devices:--} ." >>"$file"
        if ((count++ % 360 == 0)); then samples::thin "$file" "$now"; fi
    done
}

samples::read_host() {
    local user nice system idle wait irq soft name size all=0 available=0
    read -r _ user nice system idle wait irq soft _ </proc/stat
    while read -r name size _; do
        if [[ $name == MemTotal: ]]; then all=$size; elif [[ $name == MemAvailable: ]]; then available=$size && break; fi
    done </proc/meminfo
    local -r working=$((user + nice + system + irq + soft))
    local -r passed=$((working + idle + wait - total))
    host=$((100 * (working - busy) / (passed > 0 ? passed : 1))),$(((all - available) / 1024)),$((all / 1024))
    busy=$working total=$((working + idle + wait))
}

# Keeps the last hour whole, a sample in two minutes of the last day, and a thousand of the rest.
samples::thin() {
    awk -v now="$2" '
        NR == 1 { coarse = (now - $1) / 1000 }
        { age = now - $1; step = age <= 3600 ? 0 : age <= 86400 || coarse < 120 ? 120 : coarse }
        step == 0 || NR == 1 || $1 - kept >= step { print; kept = $1 }' "$1" >"${1%/*}/.$SLURMD_NODENAME" &&
        mv -f -- "${1%/*}/.$SLURMD_NODENAME" "$1"
}
