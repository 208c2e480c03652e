"""`init` and `schema`, which help with writing recipes."""

import json

import pytest
import yaml
from support import needs
from support.lab import invoke

import slurmrun
from slurmrun.home import RECIPES


@pytest.mark.parametrize("base", [each["name"] for each in slurmrun.recipes()])
def test_init_writes_a_recipe_that_changes_nothing_until_it_is_edited(tmp_path, base):
    path = slurmrun.init_recipe(tmp_path / "mine.yaml", base)
    assert len(path.read_text().splitlines()) < 30
    assert slurmrun.resolve_recipe(slurmrun.Job(path)) == slurmrun.resolve_recipe(slurmrun.Job(base, name="mine"))


def test_init_does_not_overwrite(tmp_path):
    assert invoke("init", cwd=tmp_path).stdout == "recipe.yaml\n"
    assert "exists" in invoke("init", cwd=tmp_path, status=2).stderr


def test_the_schemas_take_real_files_and_refuse_a_wrong_key():
    needs.modules("jsonschema")
    import jsonschema

    recipe, profile = (json.loads(invoke("schema", kind).stdout) for kind in ("recipe", "profile"))
    for path in RECIPES.glob("*/*.yaml"):
        lines = [line for line in path.read_text().splitlines() if "!unset" not in line]
        jsonschema.validate(yaml.safe_load("\n".join(lines)), recipe)
    jsonschema.validate({"host": "a", "resources": {"time": 90}, "login_setup": "module load slurm"}, profile)
    for wrong in ({"resources": {"node": 2}}, {"framework": "torch"}, {"resources": {"nodes": 0}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, recipe)
