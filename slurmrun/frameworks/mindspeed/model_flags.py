"""What MindSpeed-LLM's flags say about the model. It builds the network from them, whatever config.json says."""

from typing import Any

from slurmrun.config.values import Number, plain_scalar
from slurmrun.models import SIZE_KEYS, Model

# The flag for each size of a Model.
SIZES = {
    "layers": "num-layers",
    "hidden": "hidden-size",
    "ffn": "ffn-hidden-size",
    "heads": "num-attention-heads",
    "kv_heads": "num-query-groups",
    "head_size": "kv-channels",
    "vocabulary": "padded-vocab-size",
    "experts": "num-experts",
    "active_experts": "moe-router-topk",
    "expert_ffn": "moe-ffn-hidden-size",
}
# These have the same name in a Model and in config.json.
CONSTANTS = {"rotary-base": "rope_theta", "norm-epsilon": "rms_norm_eps"}
UNTIE = "untie-embeddings-and-output-weights"


def size_args(shape: Model) -> dict[str, int | None]:
    return {flag: getattr(shape, size) or None for size, flag in SIZES.items()}


def assumed_config(args: dict[str, Any], family: str | None, has_own_command: bool) -> dict[str, Any]:
    """The values that the model's config.json must have, where it has those keys."""
    config: dict[str, Any] = {"model_type": family} if family else {}
    config_keys = {flag: SIZE_KEYS[size][0] for size, flag in SIZES.items()} | CONSTANTS
    for flag, key in config_keys.items():
        value = args.get(flag)
        value = plain_scalar(value) if isinstance(value, str) else value
        if isinstance(value, Number | int) and not isinstance(value, bool):
            config[key] = value.value if isinstance(value, Number) else value
    if args.get("noop-layers") and "num_hidden_layers" in config:
        config["num_hidden_layers"] -= len(str(args["noop-layers"]).split(","))
    if args.get(UNTIE) or not has_own_command:  # The command may hold the flag.
        config["tie_word_embeddings"] = not args.get(UNTIE)
    return config
