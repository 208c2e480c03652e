"""What the script of a verl recipe contains for different settings."""

import re

import pytest
from support.lab import invoke


@pytest.mark.parametrize(
    ("options", "installs"),
    [((), True), (("--set", "image=/images/verl.sqsh"), True), (("--accelerator", "ascend"), False)],
)
def test_verl_is_installed_in_an_nvidia_image_whatever_its_name(options, installs):
    script = invoke("render", "--recipe", "qwen3-8b", *options).stdout
    assert script.count("verl::install_if_missing 0.9.1") == (2 if installs else 0)


def test_the_release_that_the_recipe_names_is_the_one_installed():
    script = invoke("render", "--recipe", "qwen3-8b", "--set", "framework_version=v0.8.0").stdout
    assert script.count("verl::install_if_missing 0.8.0") == 2 and "install_if_missing 0.9.1" not in script


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("actor.use_torch_compile=true", "True"),
        ("actor.fsdp_config.use_torch_compile=true", "True"),
        ("ref.x=1", "False"),
    ],
)
def test_fsdp_gets_the_switches_that_verl_would_not_pass_on(setting, expected):
    options = ("--recipe", "qwen3-8b", "--accelerator", "ascend", "--set", f"args.actor_rollout_ref.{setting}")
    found = re.findall(
        r"actor\.fsdp_config\.use_torch_compile=(\w+)", invoke("render", *options).stdout.split("\n# ====")[0]
    )
    assert found == [expected]


@pytest.mark.parametrize(
    ("setting", "is_checked"),
    [("save_freq=10", True), ("save_freq=-1", False), ("val_only=true", False), ("val_only=false", True)],
)
def test_a_checkpoint_is_required_only_of_training_that_saves(setting, is_checked):
    script = invoke("render", "--recipe", "qwen3-8b", "--set", f"args.trainer.{setting}").stdout
    assert ("\n    verl::check_trained\n" in script) == is_checked
