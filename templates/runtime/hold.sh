# shellcheck shell=bash disable=SC2034,SC2154
# ---- `slurmrun shell --recipe`: an allocation that only waits.

# The last setup line of a fresh allocation. It waits in place of the training, for as long as shells report.
terminal::hold() {
    [[ -z ${sr_tag-} ]] || return 0
    set +eux
    sr_setup_item='' # This line may end the stage.
    local seen news quiet=0
    if ((sr_rank > 0)); then
        until [[ $(<"$sr_notes/$sr_stage.board") ]]; do polling::pause 10; done
        exit 0
    fi
    : >>"$sr_state/attached"
    while ((quiet++ < ${SLURMRUN_SHELL_PATIENCE:-120})); do
        sleep 1
        news=$(<"$sr_state/attached")
        if [[ $news != "$seen" ]]; then seen=$news quiet=0; fi
    done
    sr::log 'no shell is attached, so the allocation ends'
    echo finished >>"$sr_notes/$sr_stage.board"
    exit 0
}
