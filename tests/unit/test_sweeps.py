"""How `--sweep` is parsed."""

import pytest

import slurmrun
from slurmrun.config.sweep import combinations


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (["args.a"], "expected KEY=A,B,C"),
        (["args.a=1,,2"], "no value empty"),
        (["args.a=1", "args.a=2"], "given twice"),
        (["code=a,b"], "share this"),
        (["resources.nodes=1,x"], "--sweep resources.nodes: .*whole number"),
        ([f"args.k{n}=1,2,3,4" for n in range(40)], "over the limit of 1,000"),
    ],
)
def test_a_bad_sweep_is_refused(sweep, message):
    with pytest.raises(slurmrun.InputError, match=message):
        combinations(sweep)


def test_commas_in_brackets_do_not_separate_values():
    assert len(combinations(["args.a=[1,2],[3,{b: 4, c: 5}],it's,x"])) == 4
