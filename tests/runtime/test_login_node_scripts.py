"""The bash that runs on the login node is complete, is sent unchanged, and passes shellcheck."""

import re
import subprocess
from functools import cache

import pytest
from support import needs
from support.paths import REPOSITORY

from slurmrun.home import TEMPLATES
from slurmrun.runs import scripts

PACKAGE = REPOSITORY / "slurmrun"
OUR_FILES = sorted(PACKAGE.rglob("*.sh"))
DEFINITION = re.compile(r"(?m)^([\w:]+) ?\(\) ")
# A word at the start of a command, in the uniform text that `declare -f` prints.
COMMAND = re.compile(r"(?m)(?:^|[|&;({!]|\b(?:if|while|until|trap) '?) *(?:\w+=[^\s(]* )*([\w:]+)(?=[ ;)]|$)")

each_function = pytest.mark.parametrize("function", scripts.FILES)


def script_of(function):
    return scripts.assemble(function, ["argument"], [], "/work", {})


@cache
def all_functions():
    paths = [*OUR_FILES, *(TEMPLATES / "runtime").rglob("*.sh")]
    return {name for path in paths for name in DEFINITION.findall(path.read_text("utf-8"))}


def missing_functions(script):
    """Return our functions that the script's last line calls, directly or through others, and that it lacks."""
    definitions, _, call = script.rpartition("\n")
    printed = subprocess.run(["bash", "-s"], input=f"{definitions}\ndeclare -f", capture_output=True, text=True).stdout
    _, *parts = DEFINITION.split(printed)
    # Arithmetic and error messages can have words that look like commands.
    bodies = {
        name: re.sub(r'\(\(.*?\)\)|(?<=fail \d )".*"', "", body)
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }
    called = [call.split()[0]]
    for name in called:
        called += set(COMMAND.findall(bodies.get(name, ""))) & all_functions() - set(called)
    return set(called) - set(bodies)


def shellcheck(script):
    return subprocess.run([needs.program("shellcheck"), "-"], input=script, capture_output=True, text=True)


@each_function
def test_a_script_has_every_function_that_it_calls(function):
    assert missing_functions(script_of(function)) == set()


@each_function
def test_a_script_passes_shellcheck(function):
    done = shellcheck(script_of(function))
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("function", ["launch", "cancel", "fetch", "why"])
def test_these_checks_notice_any_forgotten_file(function, monkeypatch):
    files = scripts.FILES[function]
    for forgotten in files:
        monkeypatch.setitem(scripts.FILES, function, [path for path in files if path != forgotten])
        script = script_of(function)
        assert missing_functions(script) or "SC2154" in shellcheck(script).stdout, forgotten


def test_every_file_is_sent_unchanged_by_some_function():
    sent = "".join(map(script_of, scripts.FILES))
    assert [path for path in OUR_FILES if path.read_text("utf-8") not in sent] == []


def test_no_file_turns_off_a_check_for_all_of_its_lines():
    header = re.compile(r"\A(?:#.*\n)*?# shellcheck .*disable")
    assert [path for path in OUR_FILES if header.match(path.read_text("utf-8"))] == []


def test_a_caller_can_add_files_and_its_settings_stay_text(tmp_path):
    extra = tmp_path / "extra.sh"
    extra.write_text('places() { printf "%s|" "$note" "${words[@]}" "$@"; }\n')
    script = scripts.assemble("places", ["$HOME"], [extra], "/work", {"note": "it's `id`", "words": ["a b", "*"]})
    done = subprocess.run(["bash", "-s"], input=script, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("it's `id`|a b|*|$HOME|", "")
