"""Searching a run's logs, and Slurm's own lines."""

import re
from pathlib import Path

from slurmrun import Client


def test_grep_combines_with_the_other_options(lab):
    command = r"""
        seq -f "step %g of $SLURMRUN_NODE_RANK" 300000
        printf '%s\n' "-v 'a' \$(touch owned)" 损失
        printf 'bar 1\rbar 2\rbar 3\r\n\0\377 binary\nlast'
    """
    run = lab.run(command, resources={"nodes": 2})
    with Client(lab.path) as client:

        def found(pattern, node=1, **options):
            return [line.text for line in client.logs(run["id"], grep=pattern, node=node, **options) if line.stage]

        assert found("^step (7|299999) ") == ["step 7 of 1", "step 299999 of 1"]
        # These are before the first block that is searched.
        assert found("^step [0-9] ", tail=2) == ["step 8 of 1", "step 9 of 1"]
        assert found("^step 1 ", tail=5) == ["step 1 of 1"]
        assert found("step", node=None, tail=1) == ["step 300000 of 0", "step 300000 of 1"]
        assert found("step", tail=0) == found("absent", tail=3) == found("absent") == []
        assert found("^bar [23]$") == ["bar 2", "bar 3"]
        assert found("binary|last") == ["\0\ufffd binary", "last"]
        assert found(r"-v 'a' \$\(touch owned\)") == ["-v 'a' $(touch owned)"]
        assert found("^损.$") == ["损失"]
    assert lab.logs(run, "--grep", "^last") == "".join(f"[{node}] last\n" for node in run["node_list"])
    assert "not an extended regular expression" in lab.cli("logs", "last", "--grep", "a(", status=2).stderr


def test_following_with_grep_shows_each_complete_line_once(lab):
    gate = lab.shared / "gate"
    run = lab.launch(
        f"printf 'hit 1\\nhit 2\\nmiss\\nhi'; until [[ -e {gate} ]]; do sleep 0.1; done; printf 't 3\\nhit 4'"
    )
    lab.await_log(run, "miss\nhi")
    with lab.relayed() as relay:
        follower = lab.spawn("logs", run["id"], "--follow", "--tail", "1", "--grep", "^hit")
        try:
            assert follower.stdout.readline() == "hit 2\n"
            relay.cut()
            gate.touch()
            assert follower.stdout.read() == "hit 3\nhit 4\n"
        finally:
            follower.kill()
            follower.communicate()


def test_the_slurm_daemons_lines_about_a_run_are_shown(lab):
    other, run = lab.run("true"), lab.launch("echo ready; sleep 300")
    lab.await_log(run, "ready")
    run = lab.status(run)
    [node], job = run["node_list"], run["job_id"]
    done = lab.cli("logs", run["id"], "--slurm")
    assert re.search(rf"(?m)^\[slurmctld\] .*JobId={job}\b", done.stdout), done.stderr
    assert re.search(rf"(?m)^\[{node}\] .*{job}\b", done.stdout), done.stderr
    assert not re.search(rf"JobId={other['job_id']}\b", done.stdout) and not done.stderr
    assert len(lab.logs(run, "--slurm", "--grep", "submit_batch").splitlines()) == 1

    # As on most sites: the controller's log is elsewhere, and each node has its own under one name.
    on_node = Path(lab.shared, "slurmd.log")
    on_node.write_text(f"Launching batch job {job} for UID 1\nLaunching batch job {job}0 for UID 1\n")
    settings = f"s|^(SlurmctldLogFile *= ).*|\\1/absent/ctl.log|; s|^(SlurmdLogFile *= ).*|\\1{on_node}|"
    lab.wrap("scontrol", f'"$real" "$@" | sed -E \'{settings}\'')
    done = lab.cli("logs", run["id"], "--slurm")
    assert done.stdout == f"[{node}] Launching batch job {job} for UID 1\n"
    assert "the log of slurmctld is not readable" in done.stderr
    assert f"the log of {other['node_list'][0]} is not readable" in lab.cli("logs", other["id"], "--slurm").stderr
    lab.cli("logs", run["id"], "--slurm", "--follow", status=2)
