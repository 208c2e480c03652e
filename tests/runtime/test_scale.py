"""What the script does must not grow with the number of nodes."""

import pytest

from .sourced import output


def test_the_first_of_a_thousand_torchruns_to_fail_is_found(tmp_path):
    for rank in range(1024):
        second, status = (10, -9) if rank == 777 else (11, 1)
        line = f"E1225 09:00:{second}.5 7 api.py:869] failed (exitcode: {status}) local_rank: 0"
        (tmp_path / f"train.{rank}.log").write_bytes(b"\xff\n" + line.encode())
    code = "sr_logs=. sr_stage=train; launcher::find_first_failure; echo $sr_failed_rank $sr_exit_code"
    assert output(["launchers/torchrun"], code, cwd=tmp_path) == "777 137\n"


def test_the_silent_one_of_a_thousand_nodes_is_named(tmp_path):
    (tmp_path / "slurmrun.log").touch()
    code = """sr_logs=. sr_node_names=($(seq -f n%g 1024 | grep -vx n77))
        nodes::explain_missing "$(seq -f n%g 1024 | tr '\\n' ' ')"; echo $sr_failed_node"""
    assert output([], code, cwd=tmp_path) == "n77\n"


@pytest.mark.parametrize(("nodes", "seconds"), [(1, "0.2"), (64, "0.2"), (65, "0.4"), (1024, "3.2")])
def test_more_nodes_poll_less_often(tmp_path, nodes, seconds):
    code = f"sleep() {{ echo $1; }}; sr_node_count={nodes}; polling::pause 2"
    assert output(["runtime/polling"], code, cwd=tmp_path) == f"{seconds}\n"


def test_many_files_are_looked_at_less_often_but_always_before_an_alarm(tmp_path):
    code = """find() { printf 'look ' >&3; seq -f '1 1 checkpoints/%g' 15000; }
        hang::report() { printf 'alarm '; }
        exec 3>&1; sr_stage=train sr_hang_after=2; hang::begin
        for turn in 1 2 3 4 5 6 7; do printf '%s ' $turn; hang::check 1; done"""
    assert output(["runtime/hang/common"], code, cwd=tmp_path) == "look 1 2 3 4 look 5 6 7 look alarm "
