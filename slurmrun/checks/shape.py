"""The model's sizes, from its config.json or else from the recipe's `architecture`. 0 is unknown."""

from typing import Any

from msgspec import Struct

from slurmrun.checks.finding import Level
from slurmrun.checks.report import set_by_user
from slurmrun.config.catalog import architecture
from slurmrun.errors import InputError
from slurmrun.plan import Plan

# Each size, and the names that config files give it.
_NAMES = {
    "layers": ("num_hidden_layers", "n_layer", "num_layers"),
    "hidden": ("hidden_size", "n_embd"),
    "ffn": ("intermediate_size", "ffn_hidden_size"),
    "heads": ("num_attention_heads", "n_head"),
    "kv_heads": ("num_key_value_heads", "multi_query_group_num"),
    "head_size": ("head_dim",),
    "vocabulary": ("vocab_size",),
    "positions": ("max_position_embeddings", "n_positions"),
    "experts": ("num_experts", "num_local_experts", "n_routed_experts"),
    "active_experts": ("num_experts_per_tok",),
    "expert_ffn": ("moe_intermediate_size",),
    "dense_layers": ("first_k_dense_replace",),
}


class Shape(Struct, frozen=True):
    layers: int = 0
    hidden: int = 0
    ffn: int = 0
    heads: int = 0
    kv_heads: int = 0
    head_size: int = 0
    vocabulary: int = 0
    positions: int = 0
    experts: int = 0
    active_experts: int = 0
    expert_ffn: int = 0
    dense_layers: int = 0
    vision_heads: int = 0
    parameters: int = 0
    tied: bool = False
    family: str = ""
    rope_theta: float = 0
    rms_norm_eps: float = 0
    from_config: bool = False
    assumed: str = ""  # the inherited architecture, where the user's model may have another

    @property
    def level(self) -> Level:
        """That of a finding that rests on these sizes."""
        return "warning" if self.assumed else "error"

    @property
    def caveat(self) -> str:
        return f" (if the model has the shape of {self.assumed})" if self.assumed else ""

    @property
    def expert_parameters(self) -> int:
        sparse_layers = max(self.layers - self.dense_layers, 0)
        return sparse_layers * self.experts * 3 * self.hidden * (self.expert_ffn or self.ffn)

    def count_parameters(self) -> int:
        """For a decoder with gated feed-forward layers; norms and biases are too few to matter."""
        if not (self.layers and self.hidden and self.heads):
            return 0
        head_size = self.head_size or self.hidden // self.heads
        attention = 2 * self.hidden * head_size * (self.heads + (self.kv_heads or self.heads))
        dense = (self.dense_layers if self.experts else self.layers) * 3 * self.hidden * self.ffn
        embeddings = self.vocabulary * self.hidden * (1 if self.tied else 2)
        return self.layers * attention + dense + self.expert_parameters + embeddings


def model_shape(plan: Plan, config: dict[str, Any] | None) -> Shape:
    return from_config(config) or from_recipe(plan)


def from_config(config: object) -> Shape | None:
    if not isinstance(config, dict):
        return None
    text = config | _section(config, "llm_config") | _section(config, "text_config")
    sizes: dict[str, Any] = {field: _size(text, *names) for field, names in _NAMES.items()}
    if not (sizes["layers"] or sizes["heads"] or sizes["hidden"]):
        return None
    sizes["kv_heads"] = sizes["kv_heads"] or sizes["heads"]
    vision = _section(config, "vision_config")
    width = _size(vision, "embed_dim", "hidden_size")
    tower = _size(vision, "depth", "num_hidden_layers") * 12 * width**2
    sizes |= {"tied": text.get("tie_word_embeddings") is True, "from_config": True}
    text |= _section(text, "rope_parameters")  # where transformers 5 saves it
    sizes |= {key: text[key] for key in ("rope_theta", "rms_norm_eps") if type(text.get(key)) in (int, float)}
    sizes["family"] = str(config.get("model_type") or "")
    sizes["vision_heads"] = _size(vision, "num_heads", "num_attention_heads")
    decoder = Shape(**sizes).count_parameters()
    return Shape(**sizes, parameters=decoder and decoder + tower)


def from_recipe(plan: Plan) -> Shape:
    name, model = plan.recipe.architecture, plan.recipe.model
    try:
        known = architecture(name) if name else None
    except InputError:
        known = None
    if not (name and known):
        return Shape()
    sizes: dict[str, Any] = {field: getattr(known, names[0], 0) for field, names in _NAMES.items()}
    certain = set_by_user(plan, ("architecture",)) or name.lower() in (model or name).lower().replace("_", "-")
    return Shape(**sizes, vision_heads=known.vision_heads, parameters=known.parameters, assumed="" if certain else name)


def _section(config: dict[str, Any], name: str) -> dict[str, Any]:
    section = config.get(name)
    return section if isinstance(section, dict) else {}


def _size(config: dict[str, Any], *names: str) -> int:
    return next((size for name in names if type(size := config.get(name)) is int and 0 < size < 2**40), 0)
