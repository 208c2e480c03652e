"""The paths in a recipe that was written for ModelArts."""

import json

import pytest
from support.lab import invoke
from support.paths import REPOSITORY

EXAMPLE = REPOSITORY / "examples/modelarts/recipe.yaml"


def test_code_in_a_bucket_is_named_by_its_last_part(tmp_path):
    profile = tmp_path / "cluster.yaml"
    profile.write_text(json.dumps({"storage": {"obs": {"endpoint": "https://obs.test"}}}))
    done = invoke("render", "--recipe", EXAMPLE, "--cluster", profile, "--set", "code=obs://verl/verl-a2/")
    assert "sr_code_name=verl-a2\n" in done.stdout


@pytest.mark.parametrize(
    ("container", "setting", "message"),
    [
        ("pyxis", "image=!unset", "set `image`"),
        ("none", "name=job", "`container: none`"),
        ("pyxis", "mounts=[/scratch:/output_dir/]", "is under `mounts` too"),
        ("pyxis", "code=a,b", "contains a comma"),
    ],
)
def test_paths_that_cannot_be_mounted_are_refused(tmp_path, container, setting, message):
    profile = tmp_path / "cluster.yaml"
    profile.write_text(json.dumps({"container": container}))
    done = invoke("render", "--recipe", EXAMPLE, "--cluster", profile, "--set", setting, status=2)
    assert message in done.stderr
