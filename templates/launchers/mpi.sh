# shellcheck shell=bash
# ---- Open MPI. mpirun runs on the first node. Instead of using ssh, it writes each daemon's command line to a file,
# and the stage that waits on that node runs it. So every rank inherits the container and environment of its own node.
# @writes /tmp/slurmrun-mpi-* and /dev/shm/slurmrun-mpi-* on each node. They are removed after the stage.
# @ports Open MPI's daemons and ranks listen on ports that they choose.

sr_mailbox=''     # the start of the names of the files with those command lines
sr_status_file='' # the first node writes "finished" to it
sr_mpi_version='' # what `mpirun --version` printed

mpi::run() {
    # A daemon's command line gives access to the job, so it is stored and removed like the secrets.
    sr_mailbox=$sr_state/secrets.mpi.$sr_attempt.$sr_stage sr_status_file=$sr_attempt_state/$sr_stage.status
    command -v mpirun >/dev/null || sr::die "there is no mpirun on $sr_node; see image and setup"
    sr_mpi_version=$(mpirun --version 2>&1)
    [[ $sr_mpi_version != *@(HYDRA|Intel)* ]] || sr::die "the mpirun on $sr_node is not Open MPI's"
    # The path must be short and simple: it holds sockets, and Open MPI splits its agent's path at spaces.
    SLURMRUN_MPI_DIR=$(mktemp -d /tmp/slurmrun-mpi-XXXXXX) || return
    export SLURMRUN_MPI_DIR
    sr::at_exit mpi::remove_files
    mpi::hide_slurm
    mpi::write_rank "$@" >"$SLURMRUN_MPI_DIR/rank" || return
    if ((sr_rank == 0)); then mpi::head; else mpi::worker; fi
}

mpi::remove_files() { rm -rf -- "$SLURMRUN_MPI_DIR" "/dev/shm/${SLURMRUN_MPI_DIR##*/}"; }

# Open MPI would start its daemons with srun, and libraries would mistake a node's task number for a rank.
mpi::hide_slurm() {
    unset SLURM_JOBID SLURM_NODELIST SLURM_PROCID SLURM_LOCALID SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE \
        SLURM_TASKS_PER_NODE "${!PMI_@}" "${!PMIX_SERVER_@}" PMIX_NAMESPACE PMIX_RANK
}

# The command does not pass through mpirun, which would read words such as : and --mca in it as its own.
mpi::write_rank() {
    echo 'shopt -s extglob' # The functions that setup defined may need it.
    declare -f
    shopt -p extglob
    declare -p sr_rank sr_stage sr_attempt_state sr_logs
    printf 'sr_user_options=%q\ncd -- %q || exit\n' "$sr_user_options" "$PWD"
    if [[ ${TMPDIR-} ]]; then printf 'export TMPDIR=%q\n' "${TMPDIR-}"; else echo 'unset TMPDIR'; fi
    printf '%q ' mpi::rank "$@"
}

mpi::rank() {
    local sr_status=0 sr_memory=/dev/shm/${SLURMRUN_MPI_DIR##*/}
    # Segments are named by host and local rank, which are the same for nodes that share a host.
    mkdir -p -- "$sr_memory" 2>/dev/null || sr_memory=$SLURMRUN_MPI_DIR
    export OMPI_MCA_btl_vader_backing_directory=${OMPI_MCA_btl_vader_backing_directory:-$sr_memory}
    sr::shell "$@" >>"$sr_logs/$sr_stage.$sr_rank.log" 2>&1
    sr_status=$?
    if ((sr_status)); then sr::create "$sr_attempt_state/$sr_stage.failure" "$sr_rank $sr_status"; fi
    return "$sr_status"
}

mpi::head() {
    local -r slots=$((sr_devices ? sr_devices : 1))
    local rank status=0
    # The other nodes get invented names, so that mpirun does not mistake one of them for its own host.
    {
        echo "localhost slots=$slots"
        for ((rank = 1; rank < sr_node_count; rank++)); do echo "slurmrun$rank slots=$slots"; done
    } >"$SLURMRUN_MPI_DIR/hosts"
    # shellcheck disable=SC2016  # The agent expands these.
    printf 'umask 077; printf "%%s\\0" "${*:2}" >>%q."$1"\n' "$sr_mailbox" >"$SLURMRUN_MPI_DIR/agent"
    mpi::configure
    # shellcheck disable=SC2016  # Each rank expands the folder of its own node.
    TMPDIR=$SLURMRUN_MPI_DIR mpirun --hostfile "$SLURMRUN_MPI_DIR/hosts" -n $((sr_node_count * slots)) \
        --map-by slot --bind-to none bash -c '. "$SLURMRUN_MPI_DIR/rank"'
    status=$?
    if ((status)); then sr::create "$sr_attempt_state/$sr_stage.failure" "0 $status"; fi
    echo finished >>"$sr_status_file"
    return "$status"
}

# Open MPI 4 reads the OMPI_ spelling of its launcher's settings, and 5 the PRTE_ one.
mpi::configure() {
    local -r agent="bash $SLURMRUN_MPI_DIR/agent"
    local name
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    if [[ $sr_mpi_version == *') '[1-4].* ]]; then
        export OMPI_MCA_plm=rsh OMPI_MCA_ras=^slurm OMPI_MCA_plm_rsh_agent=$agent OMPI_MCA_plm_rsh_no_tree_spawn=1 \
            OMPI_MCA_orte_leave_session_attached=1
    else
        export PRTE_MCA_plm=ssh PRTE_MCA_ras=^slurm PRTE_MCA_plm_ssh_agent=$agent PRTE_MCA_plm_ssh_no_tree_spawn=1 \
            PRTE_MCA_prte_leave_session_attached=1
    fi
    # By default it tries every interface, and hangs on one such as docker0. The setting is the same for all nodes.
    [[ $sr_interface ]] || return 0
    for name in "${sr_node_interfaces[@]}"; do [[ $name == "$sr_interface" ]] || return 0; done
    for name in OMPI_MCA_btl_tcp_if OMPI_MCA_oob_tcp_if PRTE_MCA_prte_if; do
        [[ $name != PRTE_* || $sr_interface != lo ]] || continue # Open MPI 5's daemons never use loopback.
        compgen -e "${name}_" >/dev/null || export "${name}_include=$sr_interface"
    done
    # This is the case in a sandbox. Open MPI's own TCP transport hangs on a loopback with two addresses, so UCX's is
    # offered first.
    if [[ $sr_interface == lo && -z ${OMPI_MCA_pml-} ]] && ((sr_node_count > 1)); then
        export OMPI_MCA_pml=^cm OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
    fi
}

mpi::worker() {
    local -r mailbox=$sr_mailbox.slurmrun$sr_rank
    local line='' status=0 deadline=0
    # The file is created first, because NFS never answers from a stale cache when an existing file is opened.
    (umask 077 && : >>"$mailbox") || return
    until IFS= read -r -d '' line <"$mailbox"; do polling::pause 2; done
    TMPDIR=$SLURMRUN_MPI_DIR bash -c "$line"
    status=$? deadline=$((SECONDS + 30))
    # A daemon also fails when a rank elsewhere does, and then the first node has the status.
    until [[ $(<"$sr_status_file") == *finished ]]; do
        ((status == 0 || SECONDS < deadline)) || sr::die "Open MPI's daemon ended with status $status on $sr_node"
        polling::pause 2
    done
}
