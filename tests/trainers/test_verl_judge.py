"""Other tests rely on support.verl_judge. It must accept the reference arguments, and refuse bad ones."""

import json

import pytest
from support import verl_judge
from support.paths import TESTS

REFERENCE = json.loads((TESTS / "data/verl-overrides.json").read_text())
LISTS = {name: [f"{key}={value}" for key, value in keys.items()] for name, keys in REFERENCE.items()}
FSDP, MEGATRON = LISTS["qwen3-8b/ascend"], LISTS["qwen3-30b-a3b/ascend"]
ACCEPTED = [(argv, None) for argv in LISTS.values()]


def expect(judge, cases):
    verdicts = judge([argv for argv, _ in cases])
    for (argv, message), verdict in zip(cases, verdicts, strict=True):
        if message is None:
            assert verdict is None, argv[-1]
        else:
            assert message in (verdict or "accepted"), argv[-1]


@pytest.mark.parametrize("version", verl_judge.VERSIONS)
def test_compose_refuses_bad_keys_and_syntax(version):
    removed = "Could not override" if version == "0.9.1" else None  # so each version's own files are being read
    cases = [
        ([*FSDP, "trainer.experiment_name='a,b=训练'", "hydra.run.dir=/runs/a"], None),
        ([*FSDP, "trainer.nnode=2"], "Could not override 'trainer.nnode'"),
        ([*MEGATRON, "actor_rollout_ref.actor.megatron.grad_offload=True"], removed),
        ([*MEGATRON, "actor_rollout_ref.actor.fsdp_config.param_offload=True"], "Could not override"),
        ([*FSDP, "+trainer.nnodes=2"], "Could not append to config"),
        ([*FSDP, "trainer.experiment_name=a,b"], "Ambiguous value"),
        ([*FSDP, "trainer.experiment_name=a=b"], "mismatched input"),
        ([*FSDP, "trainer.experiment_name=训练"], "LexerNoViableAltException"),
        ([*FSDP, "trainer.experiment_name='${nowhere}'"], "Interpolation key 'nowhere' not found"),
        ([*FSDP, "--nnodes=2"], "unrecognized arguments"),
        ([word for word in FSDP if ".rollout.name=" not in word], "Missing mandatory value"),
    ]
    expect(lambda lists: verl_judge.compose(version, lists), ACCEPTED + cases)


def test_validate_refuses_forced_keys_and_bad_sizes():
    cases = [
        ([*FSDP, "+actor_rollout_ref.actor.colour=red"], "unexpected keyword argument 'colour'"),
        ([*FSDP, "+actor_rollout_ref.rollout.colour=red"], "unexpected keyword argument 'colour'"),
        ([*FSDP, "+actor_rollout_ref.ref.colour=red"], "unexpected keyword argument 'colour'"),
        ([*FSDP, "data.train_batch_size=100"], "real_train_batch_size (500) must be divisible"),
        ([*FSDP, "trainer.nnode=2"], "Could not override"),
        # verl lets these through, which is why slurmrun has a preflight of its own.
        ([*FSDP, "+trainer.nnode=2"], None),
        ([*FSDP, "actor_rollout_ref.rollout.tensor_model_parallel_size=3"], None),
    ]
    expect(verl_judge.validate, ACCEPTED + cases)
