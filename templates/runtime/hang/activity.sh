# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- Of a job of the user's own, any output is a sign of life, and so is reading or writing.

signs::output_counts() {
    [[ $sr_has_spoken ]] || grep -qsav '^slurmrun' -- "$sr_logs/$sr_stage".*.log && sr_has_spoken=yes
}

signs::start_counting() {
    [[ $sr_stage == train ]] || return 0
    signs::count_io &
    sr_io_counter=$!
}

signs::stop_counting() { if [[ $sr_io_counter ]]; then kill "$sr_io_counter" 2>/dev/null; fi; }

# Keeps a count of the moments at which the stage's processes had read or written. Launchers chatter, and a shell's
# count grows with every program that it starts, so those need a real volume.
signs::count_io() {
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
