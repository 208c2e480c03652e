"""Commands that a job type refuses."""

from support.lab import invoke
from support.paths import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def test_lightning_refuses_an_interpreter():
    recipe = EXAMPLES / "lightning/recipe.yaml"
    done = invoke("render", "--recipe", recipe, "--set", "command=python train.py", status=2)
    assert "leave out `python`" in done.stderr
