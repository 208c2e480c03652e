"""A damaged recipe or option either renders or is refused with a message."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from support.fuzzing import DEBRIS, damaged, examples

import slurmrun
from slurmrun import InputError, Job

RECIPES = [
    "framework: torchrun\ncommand: t.py\nresources: {nodes: 2, time: 1h}\nenv: &e {A: 1}\nsbatch: {mem: 1G}\n"
    "stages:\n  a: {command: x, after: train, env: {<<: *e}}\nmounts: [/a:/b:ro]\nrestart: {when: [time]}\n",
    "extends: qwen3-8b\nargs:\n  +a.b: [1, {c: 1e-6}]\n  trainer: {seed: !unset }\ncode: .\nmodel: hf://a/b\n",
    '{"extends": "qwen3-32b", "name": "\\ud83d\\ude00", "args": {"lr": 0.1}, "accelerators": {"npu": {"args": {}}}}',
]
YAML_DEBRIS = [*DEBRIS, *"&*!?~#%@>\\“：\u00a0\u200b\ufeff", "!unset ", ": ", "- ", "\n  ", "---\n", "<<: ", "\udcff"]


@examples(150)
@given(damaged(RECIPES, YAML_DEBRIS))
def test_a_damaged_recipe_renders_or_is_refused(text):
    with tempfile.NamedTemporaryFile() as file, suppress(InputError):
        Path(file.name).write_bytes(text.encode(errors="surrogateescape"))
        assert slurmrun.render(Job(file.name)).startswith("#!/bin/bash\n")


@examples(100)
@given(damaged(["args.a.b=[1, {c: 2}]", "resources={nodes: 2}", "stages.a.command='x'", "env=!unset"], YAML_DEBRIS))
def test_a_damaged_option_renders_or_is_refused(text):
    with suppress(InputError):
        assert slurmrun.render(Job(argv=["true"], set=[text])).startswith("#!/bin/bash\n")
