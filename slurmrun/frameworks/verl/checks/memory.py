"""The memory and disk space that verl needs."""

from slurmrun.checks.footprint import Footprint, activation_bytes
from slurmrun.frameworks.megatron.checks import Layout, parameters_per_device
from slurmrun.frameworks.verl.checks.config import Config
from slurmrun.models import Model
from slurmrun.plan import Plan

LAYOUT = {
    "tp": "tensor_model_parallel_size",
    "pp": "pipeline_model_parallel_size",
    "cp": "context_parallel_size",
    "ep": "expert_model_parallel_size",
    "etp": "expert_tensor_parallel_size",
}
_ROLLOUT = "actor_rollout_ref.rollout."


def layout(config: Config, engine: str) -> Layout | None:
    tp, pp, cp, ep, etp = (config.count(engine + key) for key in LAYOUT.values())
    return Layout(tp, pp, cp, ep, etp) if tp and pp and cp and ep else None


def footprint(plan: Plan, shape: Model) -> Footprint | None:
    config = Config(plan)
    if not (shape.parameters and plan.allocation.devices) or config.is_custom or config.switch("trainer.val_only"):
        return None
    devices, engine = plan.allocation.nodes * plan.allocation.devices, config.engine()
    role = "" if config.sft else "actor_rollout_ref.actor."
    if config.megatron:
        if (sharding := layout(config, engine)) is None:
            return None
        held, optimized = parameters_per_device(shape, sharding, devices)
        weights, gradients, saved, tp = 2 * held, 4 * held, 14.0, sharding.tp
        optimizer = 12 * (held if config.switch(engine + "use_distributed_optimizer") is False else optimized)
        if config.switch(role + "optim.override_optimizer_config.optimizer_cpu_offload"):
            optimizer = 0
        recomputed = config.get(engine + "override_transformer_config.recompute_granularity") == "full"
        width = 2
    else:
        width = 4 if config.get(engine + "model_dtype") in ("fp32", "float32") else 2
        weights = gradients = width * shape.parameters / min(config.count(engine + "fsdp_size") or devices, devices)
        optimizer, saved, tp = 2 * weights, 3 * width, 1
        if config.switch(engine + "offload_policy"):  # FSDP2 then updates on the host.
            weights = gradients = optimizer = 0
        recomputed = config.switch(config.model + "enable_gradient_checkpointing") is not False
    if config.lora_rank:
        gradients, optimizer, saved = 0, 0, width
    offloadable = {"param_offload": weights, "optimizer_offload": optimizer}
    offloaded = sum(size for key, size in offloadable.items() if config.switch(engine + key) is not False)
    saves = "trainer.save_freq" not in config.given or config.get("trainer.save_freq") not in (-1, 0)
    share = config.get(_ROLLOUT + "gpu_memory_utilization")
    rollout_tp = 0 if config.get(_ROLLOUT + "quantization") else config.count(_ROLLOUT + LAYOUT["tp"])
    spread = max(rollout_tp, config.count(_ROLLOUT + "expert_parallel_size"))
    return Footprint(
        weights,
        gradients,
        optimizer,
        activation_bytes(shape, _tokens(config), recomputed=recomputed, tp=tp),
        checkpoint=saved * shape.parameters if saves else 0,
        fix="use more nodes" + ("" if config.lora_rank else f", or LoRA ({config.model}lora_rank)"),
        offloaded=offloaded,
        rollout=2 * shape.parameters / spread if rollout_tp else 0,
        rollout_share=share if isinstance(share, float) and 0 < share < 1 else 1,
        rollout_key=_ROLLOUT + LAYOUT["tp"],
    )


def _tokens(config: Config) -> float:
    """The most tokens that one device trains on at once."""
    if config.sft:
        role, sizes, length = "data.", "data.", config.count("data.max_length")
    else:
        role, sizes = "actor_rollout_ref.actor.", "actor_rollout_ref.actor.ppo_"
        length = config.count("data.max_prompt_length") + config.count("data.max_response_length")
    if config.switch(role + "use_dynamic_bsz"):
        return config.count(sizes + "max_token_len_per_gpu")
    return config.count(sizes + "micro_batch_size_per_gpu") * length / (config.count(config.sequence_key()) or 1)
