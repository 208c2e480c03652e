import re
import shlex
import subprocess
import sys
from itertools import takewhile

import click
import pytest
from click.testing import CliRunner
from support.commands import commands
from support.paths import REPOSITORY

from slurmrun.cli import main
from slurmrun.config.schema import Profile, Recipe, Resources, StageSpec

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "README.zh.md",
    REPOSITORY / "CONTRIBUTING.md",
    *sorted((REPOSITORY / "docs").glob("*.md")),
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_exists(page):
    assert page.name == "README.md" or f"]({page.relative_to(REPOSITORY)})" in PAGES[0].read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_command_reference_is_current():
    done = subprocess.run(
        [sys.executable, REPOSITORY / "scripts/update_docs.py", "--print"], capture_output=True, text=True
    )
    assert done.stdout == (REPOSITORY / "docs/commands.md").read_text(), "run scripts/update_docs.py"


@pytest.mark.parametrize("schema", [Recipe, Resources, StageSpec, Profile])
def test_every_key_is_documented(schema):
    text = (REPOSITORY / "docs" / ("clusters.md" if schema is Profile else "recipes.md")).read_text()
    assert [key for key in schema.__struct_fields__ if f"`{key}`" not in text] == []


def parse(line):
    """The path of the command that a shell line runs. Its words must parse; nothing is run."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(takewhile(lambda word: word not in ("|", "&&", ">", ")"), lexer))[1:]
    command, path = main, ()
    while isinstance(command, click.Group):
        path += (words.pop(0),)
        command = command.get_command(None, path[-1])
        assert command, line
    command.make_context(path[-1], words)
    return path


@pytest.mark.parametrize("path", dict(commands()), ids=lambda path: " ".join(("slurmrun", *path)))
def test_each_help_has_an_example_that_parses(path):
    shown = CliRunner().invoke(main, [*path, "--help"], prog_name="slurmrun").stdout
    examples = [parse(line) for line in re.findall(r'(?m)^  (?:eval "\$\()?(slurmrun .*?)(?:\)")?$', shown)]
    assert examples
    assert {example[: len(path)] for example in examples} == {path}


def test_every_command_line_in_the_manual_parses():
    blocks = [
        block for page in PAGES for block in re.findall(r"(?s)```(?:sh|bash|console)\n(.*?)```", page.read_text())
    ]
    lines = re.findall(r"(?m)^ *(?:\$ |\w+=\$\()?(slurmrun .*)", "".join(blocks).replace("\\\n", " "))
    assert {("launch",), ("cluster", "add"), ("shell",)} <= set(map(parse, lines))
