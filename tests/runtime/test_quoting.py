"""Text arrives unchanged, when the real bash and the real Hydra read it."""

import re
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st
from support import needs
from support.fuzzing import PIECES

from slurmrun import quoting
from slurmrun.frameworks.arguments import overrides
from slurmrun.slurm import fields

texts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", exclude_characters="\0"), max_size=8).map(
    "".join
)


def through_bash(words):
    done = subprocess.run(["bash"], input=f"printf '%s\\0' {' '.join(words)}".encode(), capture_output=True, check=True)
    return done.stdout.decode().split("\0")[:-1]


@given(st.lists(texts, min_size=1, max_size=20))
def test_bash_reads_a_quoted_word_as_the_text(values):
    words = list(map(quoting.bash, values))
    assert through_bash(words) == values
    assert "\r" not in "".join(words)


@settings(max_examples=50)
@given(st.lists(texts, min_size=1, max_size=10))
def test_hydra_reads_an_override_as_the_text_after_bash_has(values):
    needs.modules("hydra")
    from hydra.core.override_parser.overrides_parser import OverridesParser

    words = through_bash(overrides({"a": values[0], "b": values}))
    assert [each.value() for each in OverridesParser.create().parse_overrides(words)] == [values[0], values]


@given(texts)
def test_a_name_holds_no_interpolation(text):
    needs.modules("omegaconf")
    from omegaconf import OmegaConf

    assert OmegaConf.create({"name": quoting.hydra_literal(f"{text}.")}).name == f"{text}."


@given(st.lists(st.tuples(texts, texts).filter(lambda pair: not re.search("[\x1e\x1f]", "".join(pair))), max_size=5))
def test_slurms_records_survive_empty_and_odd_fields(rows):
    listing = "".join(f"7\x1f{first}\x1f{second}\x1f\x1e\n" for first, second in rows)
    assert list(fields.records("Welcome\n" + listing, 3)) == [("7", *row) for row in rows]
