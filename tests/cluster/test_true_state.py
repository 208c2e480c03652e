"""A run's state stays correct when nodes die, jobs are resubmitted, Slurm's commands misbehave or the disk fills."""

import time
from pathlib import Path

from support.lab import until
from support.printed import COMPLAINT

FIRST_TIME = '[ "$SLURMRUN_ATTEMPT" = 0 ]'
FAULTY_NODE = "echo GPU has fallen off the bus; exit 1"
MOVES = {"when": ["node"]}


def lose(lab, node):
    lab.box.kill_node(node)
    lab.slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")


def once(lab, name):
    """Shell code that is true the first time that any process runs it."""
    return f"mkdir {lab.shared}/{name} 2>/dev/null"


def pause_at(lab, name):
    """Shell code that waits, the first time only, until the test calls `go_on`."""
    return f"if {once(lab, name)}; then while [ ! -e {lab.shared}/{name}/go ]; do sleep 0.1; done; fi"


def reach(lab, name):
    until((lab.shared / name).exists)


def go_on(lab, name):
    (lab.shared / name / "go").touch()


def lose_the_last_working_node(lab, **keys):
    command = f"[ $SLURMRUN_NODE_RANK = 0 ] || ! {FIRST_TIME} || sleep 600; touch done.$SLURMRUN_NODE_RANK"
    run = lab.launch(command, "--nodes", 2, **keys)
    until(Path(run["output"], "done.0").exists)
    time.sleep(1)
    lose(lab, "n2")
    return run


def test_a_run_does_not_succeed_if_a_node_dies_after_the_others_have_finished(own_lab):
    lab = own_lab()
    run = lose_the_last_working_node(lab)
    assert lab.wait(run)["attempt"] == 1 and Path(run["output"], "done.1").exists()


def test_a_job_that_outlives_its_last_working_node_does_not_succeed(own_lab):
    lab = own_lab()
    # Slurm sends no signal to such a job, so the script always sees the status 0 of srun.
    run = lab.wait(lose_the_last_working_node(lab, sbatch={"no-kill": True}), state="failed")
    assert (run["cause"], run["reason"]) == ("node-failure", "n2 did not report the end of stage train")


def test_status_0_from_srun_does_not_prove_success(lab):
    lab.wrap("srun", '[[ $* != *" --node "* ]] || exit 0; exec $real "$@"')
    assert "did not report the end of stage train" in lab.run("true", state="failed")["reason"]


def test_a_job_that_is_requeued_after_its_end_does_nothing(lab):
    run = lab.run("echo ran >> times; exit 3", state="failed")
    lab.slurm("scontrol", "requeue", run["job_id"])
    assert lab.status(run)["state"] == "failed"
    until(lambda: not lab.queue())
    assert (lab.status(run)["exit_code"], Path(run["output"], "times").read_text()) == (3, "ran\n")


def test_a_cancel_reaches_a_run_that_moves_while_squeue_is_late(lab):
    lab.configure(requeue="auto")
    lab.wrap("scontrol", '[ "$1" != requeue ] || exit 1; exec $real "$@"')
    command = f"echo up; {FIRST_TIME} || sleep 600; {pause_at(lab, 'work')}; {FAULTY_NODE}"
    run = lab.launch(command, restart=MOVES)
    reach(lab, "work")
    late = f'answer=$($real "$@"); {pause_at(lab, "squeue")}; echo "$answer"'
    lab.wrap("squeue", f'[ -z "$SLURM_JOB_ID" ] || exec $real "$@"; {late}')
    cancelling = lab.spawn("cancel", run["id"])
    reach(lab, "squeue")
    go_on(lab, "work")
    until(Path(run["dir"], "state/submission.1").exists)
    go_on(lab, "squeue")
    assert cancelling.wait() == 0
    lab.wait(run, "cancelled", minutes=1)


def test_a_standby_does_not_revive_a_cancelled_run_that_slurm_has_forgotten(own_lab):
    lab = own_lab(slurm_conf={"MinJobAge": 2})
    lab.configure(requeue="resubmit")
    run = lab.launch("echo up; sleep 600", restart=MOVES)
    lab.await_log(run, "up")
    standby = Path(run["dir"], "state/standby.0").read_text().strip()
    lab.slurm("scontrol", "hold", standby)
    lab.box.kill_node("n1")
    lab.slurm("scancel", run["job_id"])
    lab.slurm("scontrol", "update", "NodeName=n1", "State=DOWN", "Reason=test")
    lab.wait(run, "cancelled")
    lab.wrap("squeue", f'[[ $* != *--jobs={run["job_id"]}* ]] || {{ echo "Invalid job id" >&2; exit 1; }}; $real "$@"')
    lab.slurm("scontrol", "release", standby)
    until(lambda: not lab.queue())
    assert (lab.status(run)["state"], lab.status(run)["attempt"]) == ("cancelled", 0)


def test_a_dependent_run_submitted_while_a_standby_exists_survives_a_lost_node(own_lab):
    lab = own_lab()
    lab.configure(requeue="resubmit")
    pauses = f"*afternotok*) {pause_at(lab, 'standby')} ;; *afterok*) {pause_at(lab, 'follower')} ;;"
    lab.wrap("sbatch", f'case $* in {pauses} esac; exec $real "$@"')
    run = lab.launch(f"echo up; ! {FIRST_TIME} || sleep 600", restart=MOVES)
    reach(lab, "standby")
    launching = lab.spawn("launch", "--recipe", lab.recipe("true"), "--after", run["id"], "--id", "next")
    reach(lab, "follower")
    go_on(lab, "standby")
    lab.await_log(run, "up")
    go_on(lab, "follower")
    assert launching.wait() == 0
    lose(lab, "n1")
    lab.wait(run)
    lab.wait({"id": "next", "dir": lab.workdir / "runs/next"})


def test_a_node_set_down_during_resubmission_is_not_taken_for_a_cancellation(own_lab):
    lab = own_lab()
    lab.configure(requeue="resubmit")
    lab.wrap("sinfo", f'[ -z "$SLURM_JOB_ID" ] || {{ trap "" TERM; {pause_at(lab, "sinfo")}; }}; exec $real "$@"')
    run = lab.launch(f"[ $SLURMD_NODENAME != n2 ] || {{ {FAULTY_NODE}; }}", "--nodes", 2, restart=MOVES)
    reach(lab, "sinfo")
    lab.slurm("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
    go_on(lab, "sinfo")
    assert lab.wait(run)["attempt"] == 1


def test_a_requeue_is_not_taken_for_a_cancellation_when_slurm_does_not_answer(lab):
    lab.wrap("scontrol", f'[[ $* != *"show job"* ]] || {{ {COMPLAINT}; }}; exec $real "$@"')
    run = lab.launch(f"echo up; ! {FIRST_TIME} || sleep 600")
    lab.await_log(run, "up")
    lab.slurm("scontrol", "requeue", run["job_id"])
    assert lab.wait(run)["attempt"] == 1 and [end["state"] for end in lab.events(run, "end")] == ["succeeded"]


def test_a_full_disk_stops_the_run_and_is_reported_as_the_cause(lab, small_disk):
    lab.configure(workdir=str(small_disk / "work"))
    command = f"echo >> {lab.shared}/starts; cat /dev/zero >> filler 2>/dev/null; exit 1"
    run = lab.run(command, restart={"when": ["crash", "error"], "max_attempts": 3}, state="failed")
    why = lab.json("why", run["id"])
    assert (why["cause"], why["category"], (lab.shared / "starts").read_text()) == ("disk-full", "user", "\n")


def test_a_full_queue_is_not_retried_and_is_reported(lab):
    said = "sbatch: error: Batch job submission failed: Resource temporarily unavailable"
    lab.wrap("sbatch", f'[ "$1" != --test-only ] || exit 0; echo >> {lab.shared}/calls; echo "{said}" >&2; exit 1')
    assert said in lab.cli("launch", "--recipe", lab.recipe("true"), status=4).stderr
    assert (lab.shared / "calls").read_text() == "\n"


def test_an_error_message_with_status_0_does_not_mean_that_there_are_no_jobs(lab):
    run = lab.launch("true", sbatch={"hold": True}, secrets=["T"], environ={"T": "kept"})
    time.sleep(1.1)
    lab.wrap("squeue", COMPLAINT)
    for command in (["status"], ["queue"], ["rm", "--yes", run["id"]], ["cancel", run["id"]]):
        assert "denied" in lab.cli(*command, status=3).stderr
    (lab.wrappers / "squeue").unlink()
    assert lab.status(run)["state"] == "pending" and Path(run["dir"], "state/secrets").exists()


def test_an_unanswered_sinfo_neither_refuses_a_launch_nor_keeps_a_run_on_a_bad_node(lab):
    lab.wrap("sinfo", COMPLAINT)
    run = lab.run(f"! {FIRST_TIME} || {{ {FAULTY_NODE}; }}", restart=MOVES)
    assert run["history"][0]["node_list"] != run["node_list"]


def test_a_failed_query_of_the_time_limit_is_retried(lab):
    lab.wrap("squeue", f'if [[ $* == *%S\\ %e* ]] && {once(lab, "asked")}; then {COMPLAINT}; fi; exec $real "$@"')
    command = f"trap 'exit 0' USR1; ! {FIRST_TIME} || {{ sleep 600 & wait; }}"
    run = lab.run(command, "--time", 1, restart={"when": ["time"], "warn_before": "45s", "hang_after": "90s"})
    assert "sending SIGUSR1" in lab.all_logs(run)


def test_a_warning_about_the_sites_configuration_is_not_an_error(lab):
    lab.wrap("squeue", 'echo "squeue: error: Ignoring obsolete CacheGroups option." >&2; exec $real "$@"')
    assert lab.run("true")["exit_code"] == 0
