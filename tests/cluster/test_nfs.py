"""Caches, locks, handovers and logs, where each node sees the workdir as an NFS client would."""

# The imported tests run again here, with this module's sandbox.
# ruff: noqa: F401

from pathlib import Path

import pytest
from support import nfs
from support.lab import Lab, until
from trainers.test_builtin_stages import site, test_the_lock_of_a_job_that_was_requeued_since_is_passed
from trainers.test_builtin_stages import test_two_runs_at_once_prepare_once as test_two_runs_prepare_once

from cluster.test_job import test_stages_run_in_order_and_finished_ones_are_skipped_on_resume
from cluster.test_launch import test_after_runs_only_if_the_other_run_succeeds
from cluster.test_log_following import test_following_late_shows_all_output_since_the_launch_or_resume
from cluster.test_restarts import test_a_cancel_never_restarts, test_a_hardware_fault_moves_the_run_off_that_node
from cluster.test_true_state import FAULTY_NODE, FIRST_TIME, MOVES, go_on, pause_at, reach
from slurmrun.sandbox import Settings


@pytest.fixture(scope="module")
def sandbox():
    with nfs.sandbox(Settings()) as box:
        yield box


def test_the_simulated_nfs_client_caches_a_missing_file_until_its_folder_is_listed(sandbox):
    view = sandbox.directory.parent / "views/n1"
    assert not (view / "new").exists()
    (sandbox.shared / "new").touch()
    assert not (view / "new").exists()
    assert view / "new" in list(view.iterdir()) and (view / "new").exists()


def test_status_during_a_resubmission_does_not_delete_the_secrets(lab):
    lab.wrap("scontrol", '[ "$1" != requeue ] || exit 1; exec $real "$@"')
    lab.wrap("sbatch", '[[ $* != *afternotok* ]] || set -- --hold "$@"; exec $real "$@"')
    command = f'echo "has $T"; ! {FIRST_TIME} || {{ {pause_at(lab, "work")}; {FAULTY_NODE}; }}'
    run = lab.launch(command, restart=MOVES, secrets=["T"], environ={"T": "kept"})
    reach(lab, "work")
    assert lab.status(run)["state"] == "running"
    go_on(lab, "work")
    [successor] = until(lambda: run["job_id"] not in lab.queue() and lab.queue())
    assert lab.status(run)["state"] == "pending"
    lab.slurm("scontrol", "release", successor)
    assert lab.logs(lab.wait(run)) == "has kept\n"


def test_a_followed_log_is_complete_and_a_file_from_another_node_is_found(lab):
    command = "for n in 1 2 3; do sleep 0.5; echo $n; done; [ $SLURMRUN_NODE_RANK = 0 ] || touch made"
    recipe = lab.recipe("true", stages={"make": {"command": command, "nodes": "all", "creates": "made"}})
    followed = lab.cli("launch", "--recipe", recipe, "--nodes", 2, "--follow").stderr.splitlines()
    assert sorted(line[-1] for line in followed if line.startswith("[n")) == list("112233")
    assert followed[-1].endswith("succeeded")
