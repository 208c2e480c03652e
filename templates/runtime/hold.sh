# shellcheck shell=bash
# ---- `slurmrun shell --recipe`: an allocation that only waits.
# @needs runtime/polling

# This is the last setup line of such an allocation. It waits instead of training, for as long as a shell is attached.
terminal::hold() {
    [[ -z $sr_tag ]] || return 0
    set +ex
    sr_setup_item='' # This line may end the stage.
    local seen='' latest='' quiet=0
    if ((sr_rank > 0)); then
        until [[ $(<"$sr_attempt_state/$sr_stage.status") ]]; do polling::pause 10; done
        exit 0
    fi
    : >>"$sr_state/attached"
    while ((quiet++ < ${SLURMRUN_SHELL_PATIENCE:-120})); do
        sleep 1
        latest=$(<"$sr_state/attached")
        if [[ $latest != "$seen" ]]; then seen=$latest quiet=0; fi
    done
    sr::log 'no shell is attached, so the allocation ends'
    echo finished >>"$sr_attempt_state/$sr_stage.status"
    exit 0
}
