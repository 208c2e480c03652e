# shellcheck shell=bash
# ---- ModelArts: the variables and paths that a boot command for that platform expects.

sr_modelarts='' # yes if the recipe asks for that platform's paths
sr_code_name='' # the name of the code's folder on the user's machine

platform::environment() {
    VC_WORKER_HOSTS=$(IFS=, && echo "${sr_node_addresses[*]:0:sr_node_count}")
    export VC_WORKER_HOSTS VC_WORKER_NUM=$sr_node_count VC_TASK_INDEX=$sr_rank MA_NUM_HOSTS=$sr_node_count \
        MA_NUM_GPUS=$sr_devices MA_CURRENT_IP=$sr_address MA_CURRENT_HOST_IP=$sr_address MA_TASK_NAME=worker \
        MA_VJ_NAME=${sr_run_dir##*/} MA_LOG_DIR=$sr_output
    if [[ $sr_modelarts && $sr_image ]]; then
        export MA_HOME=/home/ma-user MA_MOUNT_PATH=/home/ma-user/modelarts MA_JOB_DIR=/home/ma-user/work
        if [[ $sr_code ]]; then cd -- "$MA_JOB_DIR/$sr_code_name" || sr::die "the code is not in $MA_JOB_DIR"; fi
        return
    fi
    export MA_HOME=${HOME-} MA_MOUNT_PATH=$sr_run_dir MA_JOB_DIR=$sr_run_dir
    # Commands refer to their code as $MA_JOB_DIR/NAME, but a snapshot does not keep that name.
    if [[ $sr_code && ${sr_code##*/} == "$sr_code_name" ]]; then
        MA_JOB_DIR=${sr_code%/*}
    elif [[ $sr_code && $sr_code_name ]]; then
        ln -sT -- "${sr_code#"$sr_run_dir"/}" "$sr_run_dir/$sr_code_name" 2>/dev/null
        if [[ ! $sr_run_dir/$sr_code_name -ef $sr_code ]]; then # The run directory already uses that name.
            MA_JOB_DIR=$sr_state/named
            mkdir -p -- "$MA_JOB_DIR" && ln -sT -- "$sr_code" "$MA_JOB_DIR/$sr_code_name" 2>/dev/null
        fi
    fi
}

platform::add_mounts() {
    local parent
    [[ $sr_modelarts ]] || return 0
    sr_mounts+=("$sr_output:/output_dir:rw")
    [[ $sr_code ]] || return 0
    for parent in work modelarts/user-job-dir; do sr_mounts+=("$sr_code:/home/ma-user/$parent/$sr_code_name:rw"); done
}
