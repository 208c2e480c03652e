"""The estimate of memory and disk space that each trainer makes."""

from msgspec import Struct

from slurmrun.models import Model


class Footprint(Struct, frozen=True):
    """All sizes are in bytes on the device that holds the most, except `checkpoint`, which is on disk."""

    weights: float
    gradients: float
    optimizer: float
    activations: float
    checkpoint: float
    fix: str
    offloaded: float = 0  # the weights and optimizer state that stay in host memory between updates
    rollout: float = 0  # the inference engine's copy of the weights
    rollout_share: float = 1  # the part of a device's memory that the engine may use
    rollout_key: str = ""  # the argument that spreads the engine over more devices


def activation_bytes(shape: Model, tokens: float, *, recomputed: bool, tp: int = 1) -> float:
    """With flash attention in 16 bits: 34 bytes per token, hidden unit and layer, or 2 with recomputation."""
    per_unit = 2 * shape.layers + 34 if recomputed else 34 * shape.layers
    return tokens * (per_unit * shape.hidden + 4 * shape.vocabulary) / tp
