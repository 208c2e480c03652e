"""Reading the code that a launch uploads."""

import pytest

from slurmrun import InputError
from slurmrun.runs.launch.snapshot import take_snapshot


def test_a_file_that_changes_after_it_was_read_is_not_sent(tmp_path):
    (tmp_path / "file").write_text("old")
    [file] = take_snapshot(tmp_path).files
    (tmp_path / "file").write_text("new")
    with pytest.raises(InputError, match="changed while it was being sent"):
        list(file.content())


def test_code_over_the_limit_is_refused_with_its_largest_part(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.truncate(501 << 20)
    with pytest.raises(InputError, match=r"limit of 500M; the largest parts are weights\.bin \(501 MiB\)"):
        take_snapshot(tmp_path)
    (tmp_path / ".slurmrunignore").write_text("*.bin")
    assert [file.name for file in take_snapshot(tmp_path).files] == [".slurmrunignore"]
