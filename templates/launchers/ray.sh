# shellcheck shell=bash disable=SC2034,SC2154
# ---- Ray: a cluster of the job's own, and the command on its head once every node has joined.

ray::run() {
    local -r sr_board=$sr_notes/$sr_stage.board sr_ray_timeout=${SLURMRUN_RAY_TIMEOUT:-600}
    local sr_ray_flags sr_worker_ports
    command -v ray >/dev/null || sr::die "there is no ray command on $SLURMD_NODENAME; see image and setup"
    ray::point_at_head || return
    # One idle worker for each CPU, all importing from shared storage at once, only slows the start.
    export RAY_prestart_worker_first_driver=${RAY_prestart_worker_first_driver:-0}
    export RAY_enable_worker_prestart=${RAY_enable_worker_prestart:-0}
    # Ray's own limits for a process to start are too short where imports are slow.
    export RAY_agent_register_timeout_ms=${RAY_agent_register_timeout_ms:-${sr_ray_timeout}000}
    export RAY_worker_register_timeout_seconds=${RAY_worker_register_timeout_seconds:-$sr_ray_timeout}
    # Ray's processes would write their titles over their environment, by which they are found at the end.
    export SPT_NOENV=1
    # Short, as socket paths are limited to 107 bytes. Ray opens its own folder to all, so that lies inside ours.
    sr_ray_prefix=/tmp/ray-$sr_port-$SLURM_JOB_ID
    mkdir -m 700 -- "$sr_ray_prefix-$sr_rank" || return
    sr::at_exit ray::stop
    sr_worker_ports=$(sr::free_ports 10002 19999 999 $((SLURM_JOB_ID * sr_node_count + sr_rank)))
    # The module slurmrun_ray_start says why the agents' ports are named.
    local -r sr_agent_ports=$(sr::free_ports 30000 32760 4)
    sr_ray_flags=(--node-ip-address="$sr_address" --num-cpus="$sr_node_cpus" --temp-dir="$sr_ray_prefix-$sr_rank/r"
        --min-worker-port="$sr_worker_ports" --max-worker-port=$((sr_worker_ports + 998))
        --dashboard-agent-listen-port="$sr_agent_ports" --dashboard-agent-grpc-port=$((sr_agent_ports + 1))
        --metrics-export-port=$((sr_agent_ports + 2)) --runtime-env-agent-port=$((sr_agent_ports + 3))
        --disable-usage-stats --block)
    case $sr_ray_resource in
    GPU) sr_ray_flags+=(--num-gpus="$sr_devices") ;;
    NPU) sr_ray_flags+=(--num-gpus=0 --resources="{\"NPU\":$sr_devices}") ;;
    *) sr_ray_flags+=(--num-gpus=0) ;;
    esac
    if ((sr_rank == 0)); then ray::head "$@"; else ray::worker; fi
}

ray::point_at_head() {
    RAY_AUTH_TOKEN=$(<"$sr_state/secrets.ray") || return
    export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS=$MASTER_ADDR:$((sr_port + 1))
}

ray::head() {
    local sr_status
    # Where it finds grpc, as in verl's images, Ray starts a server on port 10001, and two heads would collide.
    if python3 -c 'import grpc' 2>/dev/null; then sr_ray_flags+=(--ray-client-server-port=$((sr_port + 2))); fi
    ray::start --head --port="${RAY_ADDRESS##*:}" --include-dashboard=false
    ray::await_head
    ray::await_nodes
    echo joined >>"$sr_board"
    "$@"
    sr_status=$?
    if ((sr_status)); then sr::create "$sr_notes/$sr_stage.failure" "0 $sr_status"; fi
    echo finished >>"$sr_board"
    return "$sr_status"
}

ray::worker() {
    local starts=0 news
    ray::await_head
    while :; do
        # Opening a file that exists is the one read that NFS never answers from a stale cache.
        if kill -0 "$sr_ray" 2>/dev/null; then
            [[ $(<"$sr_board") != *finished ]] || return 0
        else
            news=$(<"$sr_board")
            [[ $news != *finished ]] || return 0
            # The head's port opens before the head can take a node.
            if [[ $news ]] || ((++starts > 3)); then ray::die "Ray stopped on $SLURMD_NODENAME"; fi
            ray::start --address="$RAY_ADDRESS"
        fi
        polling::pause 10
    done
}

ray::start() {
    env -u RAY_ADDRESS SLURMRUN_RAY="$sr_ray_prefix-$sr_rank" \
        RAY_START_HOOK="${RAY_START_HOOK:-slurmrun_ray_start.pass_agent_port}" ray start "$@" "${sr_ray_flags[@]}" \
        >>"$sr_logs/ray-start.$sr_rank.txt" 2>&1 &
    sr_ray=$!
}

ray::await_nodes() {
    local -r deadline=$((SECONDS + sr_ray_timeout))
    local counter
    python3 - "$sr_node_count" "${sr_ray_resource:-CPU}" $((sr_node_count * sr_devices)) <<'END' &
import sys, time, ray

nodes, resource, devices = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
while not ray.is_initialized():
    try:
        ray.init(logging_level="ERROR", log_to_driver=False)
    except ConnectionError:
        time.sleep(1)
while sum(node["Alive"] for node in ray.nodes()) < nodes or ray.cluster_resources().get(resource, 0) < max(devices, 1):
    time.sleep(0.25)
print(f"slurmrun: Ray has {nodes} nodes and {ray.cluster_resources()[resource]:g} {resource}")
END
    counter=$!
    while kill -0 "$counter" 2>/dev/null; do
        kill -0 "$sr_ray" 2>/dev/null || ray::die "Ray's head stopped before its nodes had joined"
        ((SECONDS < deadline)) ||
            ray::die "Ray did not get its $sr_node_count nodes and their devices within $sr_ray_timeout s"
        sleep 0.2
    done
    wait "$counter" || ray::die "python3 could not ask Ray for its nodes; is it the Python that Ray is installed in?"
}

ray::await_head() {
    local -r deadline=$((SECONDS + sr_ray_timeout))
    until (: <>"/dev/tcp/${RAY_ADDRESS%:*}/${RAY_ADDRESS##*:}") 2>/dev/null; do
        [[ -z $sr_ray ]] || kill -0 "$sr_ray" 2>/dev/null || ray::die "Ray's head did not start"
        ((SECONDS < deadline)) || ray::die "Ray's head did not answer at $RAY_ADDRESS within $sr_ray_timeout s"
        sleep 0.5
    done
}

ray::die() {
    tail -n 30 -- "$sr_logs/ray-start.$sr_rank.txt" >&2 2>/dev/null
    # A raylet that aborts gives its reason only here.
    grep -asm 1 'Check failed' -- "$sr_ray_prefix-$sr_rank/r/session_latest/logs/raylet.err" >&2
    sr::die "$1"
}

# Not `ray stop`, which ends every Ray on the host, nor TERM, after which Ray drains for longer than Slurm may wait.
ray::stop() {
    local folder=$sr_ray_prefix-$sr_rank pid
    trap '' TERM INT HUP
    disown -a
    grep -lszxF "SLURMRUN_RAY=$folder" /proc/[0-9]*/environ | cut -d / -f 3 |
        while read -r pid; do kill -KILL "$pid"; done 2>/dev/null
    # An older Ray makes its workers use the head's path.
    if rmdir -- "$folder" 2>/dev/null; then folder=$sr_ray_prefix-0; fi
    echo "$folder" >"$sr_notes/litter.$sr_rank"
    [[ ! -e $folder/r/session_latest ]] ||
        tar -C "$folder/r/session_latest" -czf "$sr_logs/ray-logs.$sr_rank.tar.gz" logs 2>/dev/null
    rm -rf -- "$folder"
}

# On the first node, before any Ray starts.
ray::make_token() { (umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$sr_state/secrets.ray"); }

# On each node, once Ray's processes are gone and cannot write there again.
ray::remove_files() {
    local folder
    if read -r folder 2>/dev/null <"$sr_notes/litter.$sr_rank"; then rm -rf -- "$folder"; fi
    rm -rf -- "/tmp/ray-$sr_port-$SLURM_JOB_ID-$sr_rank"
}
