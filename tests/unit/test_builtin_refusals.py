"""Settings that a built-in recipe refuses."""

import pytest
from support.lab import invoke


def test_mindspeed_on_nvidia_says_why_not():
    done = invoke("render", "-r", "qwen3-8b", "--framework", "mindspeed-llm", "--accelerator", "nvidia", status=2)
    assert "torch_npu" in done.stderr and "verl" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("recipe", "setting", "advice"),
    [
        ("qwen3-8b", "args.trainer.nnodes=4", "resources.nodes"),
        ("qwen3-8b", "args.++trainer.default_local_dir=/x", "`output`"),
        ("qwen3-8b", "args.+ray_kwargs.ray_init.num_cpus=4", "resources.cpus"),
        ("qwen3-32b", "args.finetune=true", "first start"),
        ("qwen3-32b", "args.--finetune=true", "first start"),
        ("qwen3-32b", "args.no-save-optim=true", "cannot be resumed"),
    ],
)
def test_arguments_that_would_break_the_run_are_refused(recipe, setting, advice):
    assert advice in invoke("render", "--recipe", recipe, "--set", setting, status=2).stderr
