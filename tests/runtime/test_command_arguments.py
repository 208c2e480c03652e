"""Where `args` are placed in a shell `command`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import slurmrun
from slurmrun import InputError, Job, quoting
from slurmrun.frameworks.shell_code import with_place_for_arguments

from .sourced import output


def received(command, *arguments):
    """What `train` is called with."""
    script = 'train() { printf "%s\\0" "$@"; }; sr::shell "$@"'
    return output(["runtime/command"], script, with_place_for_arguments(command), *arguments).split("\0")[:-1]


ENDINGS = [
    *("", ";", " # it's | done", "\n# the end", " 2>&1", " | tee /dev/null", " 2>&1 | cat | tee /dev/null # log"),
    *(" |&\n  tee /dev/null", " <<EOF\n| fi\nEOF", ' "$@" && touch /dev/null', ' "$@" & wait'),
]
STARTS = ["", "cd / && ", "A=$(echo a | cat) ", "echo | ", "false || ", 'f() { : "$@"; }\n', "# $@\n", "set -e\n"]


@pytest.mark.slow
@given(st.sampled_from(STARTS), st.text("a '\"#|;&()$@\\\n", min_size=1), st.sampled_from(ENDINGS))
def test_the_arguments_reach_the_program_once(start, word, ending):
    assert received(f"{start}train {quoting.bash(word)}{ending}", "--lr", "a b") == [word, "--lr", "a b"]


@pytest.mark.parametrize("command", ["train; echo done", "train || true", "train &", "if :; then train; fi", "(train)"])
def test_arguments_that_have_no_clear_place_are_an_error(tmp_path, command):
    (tmp_path / "job.yaml").write_text(json.dumps({"framework": "shell", "command": command, "args": {"lr": 1}}))
    with pytest.raises(InputError, match=r'write "\$@" where they belong'):
        slurmrun.render(Job(tmp_path / "job.yaml"))
