"""The check of an exported model: the faults that it must find, and real training that it must accept."""

import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import needs, tiny_models

LAYER = "model.layers.1."
EXPERT = LAYER + "mlp.experts.{}.up_proj.weight"
Q, K, V, OUT = (f"{LAYER}self_attn.{kind}_proj.weight" for kind in "qkvo")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_models.write(tmp_path_factory.mktemp("base"), moe=True)


def train(base, folder, *, lr=1e-3, decay=0.1, steps=10, only=""):
    """Real AdamW steps, on a task that the model can learn."""
    import torch

    torch.manual_seed(0)
    model = tiny_models.load(base)
    optimizer = torch.optim.AdamW(
        [each for name, each in model.named_parameters() if only in name], lr, weight_decay=decay
    )
    for _ in range(steps):
        tokens = (torch.randint(40, (8, 1)) + torch.arange(6)) % 40
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    model.bfloat16().save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def trained(base, tmp_path_factory):
    return train(base, tmp_path_factory.mktemp("trained"))


def verdict(export, base, *options):
    """The check's error message, or None if it passes."""
    argv = [sys.executable, "-m", "slurmrun_check_export", export, *(["--base", base] if base else []), *options]
    done = subprocess.run(argv, cwd=tiny_models.MODULES, capture_output=True, text=True)
    assert not done.stderr and done.stdout
    return done.stdout if done.returncode else None


def save(weights, like, folder, shards=1):
    from safetensors.torch import save_file

    shutil.copy(like / "config.json", folder)
    files = {
        name: f"model-{index % shards}.safetensors" if shards > 1 else "model.safetensors"
        for index, name in enumerate(weights)
    }
    for file in set(files.values()):
        save_file({name: weights[name].contiguous().clone() for name in weights if files[name] == file}, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def qkv_left_in_groups(w):
    """What MindSpeed-LLM 26.1.0 does."""
    import torch

    grouped = torch.cat([w[name].view(4, -1, 64) for name in (Q, K, V)], dim=1).view(-1, 64)
    return dict(zip((Q, K, V), grouped.split([128, 64, 64]), strict=True))


def swapped(first, second):
    return lambda w: {first: w[second], second: w[first]}


def with_value(name, value):
    def change(w):
        w[name][5, 7] = value
        return {}

    return change


FAULTS = {
    "q, k and v in Megatron's order": (qkv_left_in_groups, "_proj.weight is scrambled"),
    "two heads swapped": (
        lambda w: {Q: w[Q].view(8, 16, 64)[[0, 1, 2, 3, 4, 5, 7, 6]].view(-1, 64)},
        f"{Q} is scrambled",
    ),
    "two rows swapped": (lambda w: {K: w[K][[1, 0, *range(2, 64)]]}, f"{K} is scrambled: row"),
    "rotary halves interleaved": (
        lambda w: {Q: w[Q].view(8, 2, 8, 64).transpose(1, 2).reshape(-1, 64)},
        f"{Q} is scrambled",
    ),
    "some columns swapped": (
        lambda w: {OUT: w[OUT][:, [*range(96), *range(112, 128), *range(96, 112)]]},
        "columns from 96",
    ),
    "transposed": (lambda w: {K: w[K].T}, f"{K} is scrambled"),
    "swapped experts": (swapped(EXPERT.format(1), EXPERT.format(2)), f"{EXPERT.format(1)} is scrambled"),
    "swapped layers": (swapped(V, V.replace(".1.", ".0.")), "v_proj.weight is scrambled"),
    "zeros": (lambda w: {V: w[V] * 0}, f"{V} is scrambled"),
    "noise": (lambda w: {V: w[V].normal_()}, f"{V} has the wrong scale"),
    "a NaN": (with_value(V, float("nan")), f"{V} holds NaN"),
    "an infinity": (with_value(V, float("inf")), f"{V} holds NaN or infinite"),
    "a lost tensor": (lambda w: w.pop(K) is None or {}, f"{K} is missing"),
    "a tensor too many": (lambda w: {"base_layer.weight": w[K]}, "base_layer.weight is not a tensor of the base"),
    "another shape": (lambda w: {K: w[K][:32]}, f"{K} has the shape (32, 64), and the base has (64, 64)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_conversion_fault_is_reported_with_the_name_of_the_tensor(base, trained, tmp_path, fault):
    change, words = FAULTS[fault]
    weights = tiny_models.weights(trained)
    weights |= change(weights)
    assert words in verdict(save(weights, trained, tmp_path), base)


def test_an_unchanged_base_fails_even_in_another_precision(base, tmp_path):
    assert "nothing is trained" in verdict(base, base)
    precise = {name: tensor.float() * 1.0001 for name, tensor in tiny_models.weights(base).items()}
    assert "nothing is trained" in verdict(base, save(precise, base, tmp_path))


def test_a_missing_or_incomplete_shard_fails(base, trained, tmp_path):
    export = save(tiny_models.weights(trained), trained, tmp_path, shards=3)
    assert verdict(export, base) is None
    shard = export / "model-1.safetensors"
    shard.write_bytes(shard.read_bytes()[:-10])
    assert "is incomplete" in verdict(export, base)
    shard.unlink()
    assert f"{shard}, which is missing" in verdict(export, base)


def test_a_model_that_was_not_trained_from_the_base_fails(base, tmp_path):
    import torch

    torch.manual_seed(1)
    other = {name: torch.randn_like(tensor) * 0.02 for name, tensor in tiny_models.weights(base).items()}
    assert "is scrambled" in verdict(save(other, base, tmp_path), base)


@pytest.mark.parametrize(
    "training",
    [
        {"lr": 1e-6, "steps": 1},
        {"lr": 0.01, "steps": 100},
        {"lr": 0.1, "steps": 60},
        {"lr": 0.003, "steps": 100, "decay": 5},
        {"lr": 0.05, "steps": 40, "only": "q_proj"},
        {"only": "layers.1."},
    ],
    ids=str,
)
def test_models_from_real_training_pass(base, tmp_path, training):
    assert verdict(train(base, tmp_path, **training), base) is None


def test_weights_that_lora_targets_must_have_changed(base, tmp_path):
    export = train(base, tmp_path, only="self_attn")
    assert verdict(export, base, "--must-change", r"[qkv]_proj") is None
    assert "experts.0.up_proj.weight should have been trained" in verdict(export, base, "--must-change", "up_proj")


def test_a_round_trip_must_be_exact(base, tmp_path):
    weights = tiny_models.weights(base)
    assert verdict(save(weights, base, tmp_path), base, "--untrained") is None
    weights[LAYER + "input_layernorm.weight"][3] += 0.01
    assert "input_layernorm.weight differs" in verdict(save(weights, base, tmp_path), base, "--untrained")


def test_a_tied_output_layer_may_be_saved_or_not_but_must_stay_tied(tmp_path):
    base = tiny_models.write(tmp_path / "base", tie_word_embeddings=True)
    weights = tiny_models.weights(train(base, tmp_path / "trained"))
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    assert verdict(save(weights, base, tmp_path), base) is None
    weights["lm_head.weight"] = weights["lm_head.weight"] * 2
    assert "config.json ties them" in verdict(save(weights, base, tmp_path), base)


def test_the_base_may_be_in_pytorch_format_or_absent(base, trained, tmp_path):
    import torch

    torch.save(tiny_models.weights(base), tmp_path / "pytorch_model.bin")
    assert (verdict(trained, tmp_path), verdict(trained, None)) == (None, None)
    assert "nothing is trained" in verdict(base, tmp_path)


def test_a_sample_of_a_large_model_still_shows_the_faults(base, trained, tmp_path, monkeypatch):
    check = tiny_models.module("check_export")
    monkeypatch.setattr(check, "SAMPLED_VALUES", 10_000)
    monkeypatch.setattr(check, "READS", 0)
    assert "none is scrambled" in check.check(trained, base, None, False)
    for fault in ("q, k and v in Megatron's order", "swapped experts"):
        weights = tiny_models.weights(trained)
        with pytest.raises(check.BadModelError, match="is scrambled"):
            check.check(save(weights | FAULTS[fault][0](weights), trained, tmp_path), base, None, False)


@settings(max_examples=50)
@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_values_are_rounded_to_bfloat16_as_torch_does(values):
    needs.modules("torch")
    import torch

    tensor = torch.tensor(values)
    assert tiny_models.module("weights").round_to("BF16", tensor.numpy()).tolist() == tensor.bfloat16().float().tolist()
