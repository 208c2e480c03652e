# shellcheck shell=bash disable=SC2034,SC2154,SC2317,SC2329
# ---- Pyxis.

# Pyxis starts the task inside the container, so the host's part is a step of its own. srun passes on the
# environment that host_setup makes here. This runs in a subshell.
container::srun() {
    local sr_out sr_err
    trap 'sr_stopping=yes' TERM
    exec {sr_out}>&1 {sr_err}>&2
    sr::after_host_setup pyxis::srun "$@" >>"$sr_logs/$sr_stage.0.log" 2>&1
}

pyxis::srun() {
    local count=$1 mounts status
    shift
    exec 1>&"$sr_out" 2>&"$sr_err" {sr_out}>&- {sr_err}>&-
    container::plan_mounts "$(container::scratch)"
    trap container::remove_tmp EXIT
    container::prepare_mounts 2>>"$sr_logs/$sr_stage.0.log"
    if [[ $sr_tmp ]] || sr::has job::host_setup; then pyxis::on_hosts "$count" prepare || return; fi
    mounts=$(IFS=, && echo "${sr_mounts[*]/%:rw/}")
    export NVIDIA_VISIBLE_DEVICES=void NVIDIA_DRIVER_CAPABILITIES=compute,utility
    if [[ $sr_wants_gpus ]]; then NVIDIA_VISIBLE_DEVICES=all; fi
    [[ -z $sr_stopping ]] || return
    sr::srun "$count" --container-image="$sr_image_file" --container-mounts="$mounts" --container-writable \
        --no-container-entrypoint \
        --container-env=NVIDIA_VISIBLE_DEVICES,NVIDIA_DRIVER_CAPABILITIES,CUDA_VISIBLE_DEVICES "$@"
    status=$?
    if [[ $sr_tmp && -z $sr_stopping ]]; then pyxis::on_hosts "$count" tidy; fi
    return "$status"
}

pyxis::on_hosts() {
    local -r log=$sr_logs/$sr_stage
    sr::role_command pyxis
    sr::srun "$1" --open-mode=append --output="${log//%/%%}.%t.log" "${sr_role[@]}" \
        "sr_task=$2" "sr_set_up_on=$SLURMD_NODENAME"
}

pyxis::main() {
    if [[ $sr_task == prepare && $SLURMD_NODENAME != "$sr_set_up_on" ]]; then sr::after_host_setup pyxis::do_task; else pyxis::do_task; fi
}

pyxis::do_task() {
    container::plan_mounts "$(container::scratch)"
    if [[ $sr_task == prepare ]]; then container::prepare_mounts; else container::remove_tmp; fi
}

# `slurmrun shell`. A second step, so that host_setup and the mounts are this node's.
container::enter() {
    batch::forget_enclosing_job
    pyxis::on_hosts() { :; }
    sr::srun() {
        srun --overlap --quiet --export=ALL --chdir=/ --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" --mem=0 \
            --cpus-per-task="$sr_node_cpus" --kill-on-bad-exit=0 --unbuffered ${sr_pty:+--pty} "${@:2}"
    }
    sr::role_command terminal
    ln -s /dev/stderr "$sr_notes/terminal/$sr_stage.0.log" 2>/dev/null
    sr_logs=$sr_notes/terminal container::srun 1 "${sr_role[@]}" "$@" sr_entered=yes
}
