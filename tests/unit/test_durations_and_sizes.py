"""Durations and sizes, on generated input."""

import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fuzzing import damaged, examples

from slurmrun import InputError
from slurmrun.config import units
from slurmrun.slurm import limits


@examples(60)
@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59), st.integers(1, 59))
def test_every_spelling_of_a_duration(d, h, m, s):
    total = ((d * 24 + h) * 60 + m) * 60 + s
    spelled = [f"{d}-{h}:{m}:{s}", f"{d * 24 + h}:{m:02}:{s:02}", f"{total // 60}:{s}", f"{d}d{h}h{m}m{s}s"]
    spelled += [f" {d} Days {h} hr {m}min {s} sec", f"{total - 1}.5s", units.slurm_time(total)]
    assert {units.seconds(text) for text in spelled} == {limits.time_limit(spelled[-1])} == {total}
    assert units.seconds(f"{d}-{h}:{m}") == units.seconds(str(total // 60)) == total - s
    assert total - units.seconds(units.brief_time(total)) == (m * 60 + s if d else s if h else 0)


@examples(60)
@given(st.integers(0, 900_000), st.sampled_from(["", "B", "iB", "b"]))
def test_every_spelling_of_a_size(size, ending):
    spelled = [str(size), f"{size}M{ending}", f"{size * 1024} k{ending}", units.slurm_size(size)]
    assert {units.megabytes(text) for text in spelled} == {size}
    assert units.megabytes(f"{size}.5G{ending}") == size * 1024 + 512
    assert units.megabytes(f"{size}T{ending}") == size << 20


@pytest.mark.parametrize("text", ["", "h", "1h30", "30m1h", "1h1h", "2 weeks", "1234567890s", "1,5h", "-1"])
def test_what_is_no_duration(text):
    with pytest.raises(InputError, match="is not a duration"):
        units.seconds(text)


@examples(100)
@given(damaged(["1-02:03:04", "1d2h30m0.5s", "1.5TiB"]))
def test_a_damaged_amount_is_refused_and_never_means_no_limit(text):
    for parse in (units.seconds, units.megabytes):
        with suppress(InputError):
            assert (parse(text) > 0) == bool(re.search("[1-9]", text))
