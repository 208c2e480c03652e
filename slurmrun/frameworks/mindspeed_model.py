"""What MindSpeed-LLM's flags say about the model. It builds the network from them, whatever config.json says."""

from typing import Any

from slurmrun.config.schema import Architecture
from slurmrun.config.values import Number, plain_scalar

# Each flag, with the key of config.json that holds the same number.
SIZES = {
    "num-layers": "num_hidden_layers",
    "hidden-size": "hidden_size",
    "ffn-hidden-size": "intermediate_size",
    "num-attention-heads": "num_attention_heads",
    "num-query-groups": "num_key_value_heads",
    "kv-channels": "head_dim",
    "padded-vocab-size": "vocab_size",
    "num-experts": "num_experts",
    "moe-router-topk": "num_experts_per_tok",
    "moe-ffn-hidden-size": "moe_intermediate_size",
}
CONSTANTS = {"rotary-base": "rope_theta", "norm-epsilon": "rms_norm_eps"}
UNTIE = "untie-embeddings-and-output-weights"


def size_args(shape: Architecture) -> dict[str, int | None]:
    return {flag: getattr(shape, key) or None for flag, key in SIZES.items()}


def assumed_config(args: dict[str, Any], family: str | None, has_own_command: bool) -> dict[str, Any]:
    """The values that the model's config.json must have, where it has those keys."""
    config: dict[str, Any] = {"model_type": family} if family else {}
    for flag, key in (SIZES | CONSTANTS).items():
        value = args.get(flag)
        value = plain_scalar(value) if isinstance(value, str) else value
        if isinstance(value, Number | int) and not isinstance(value, bool):
            config[key] = value.value if isinstance(value, Number) else value
    if args.get("noop-layers") and "num_hidden_layers" in config:
        config["num_hidden_layers"] -= len(str(args["noop-layers"]).split(","))
    if args.get(UNTIE) or not has_own_command:  # The command may hold the flag.
        config["tie_word_embeddings"] = not args.get(UNTIE)
    return config
