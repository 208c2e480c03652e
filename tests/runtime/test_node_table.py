"""The node table, and the job steps that are placed from it."""

import pytest

from .sourced import bash, output

TABLE = "0 n7 10.0.0.7 eth0 0,1 active\n- n2 10.0.0.2 eth0 0,1 spare\n1 n3 10.0.0.3 - - active\n"
LOAD = "sr_attempt_state=. sr_all_nodes=yes sr_rank=$1; nodes::load; "


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "node-table").write_text(TABLE)
    return tmp_path


@pytest.mark.parametrize(("rank", "row"), [("0", "10.0.0.7|eth0|0,1|2"), ("1", "10.0.0.3|||2")])
def test_a_node_finds_its_own_row(folder, rank, row):
    code = LOAD + 'echo "$sr_address|$sr_interface|$sr_device_ids|$sr_node_count"'
    assert output([], code, rank, cwd=folder) == f"{row}\n"


@pytest.mark.parametrize(("count", "nodes"), [(1, "n7"), (2, "n7,n3")])
def test_a_step_names_its_nodes_and_leaves_out_the_spares(folder, count, nodes):
    words = output([], LOAD + f'srun() {{ echo "$@"; }}; sr::srun {count} true', "0", cwd=folder).split()
    assert {f"--nodelist={nodes}", f"--nodes={count}", f"--ntasks={count}"} <= set(words)


def test_a_node_that_cannot_see_the_table_says_so(tmp_path):
    done = bash([], "sr_node=n3; " + LOAD, "0", cwd=tmp_path)
    assert done.returncode == 1 and "n3 cannot see ./node-table" in done.stderr
