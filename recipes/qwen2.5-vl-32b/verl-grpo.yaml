extends: ../common/verl-grpo.yaml
name: qwen2.5-vl-32b
description: GRPO on geometry3k with verl and FSDP2
architecture: qwen2.5-vl-32b
model: Qwen/Qwen2.5-VL-32B-Instruct
dataset: geometry3k
args:
  data.image_key: images
  actor_rollout_ref:
    actor: {strategy: fsdp2, kl_loss_coef: 0.01, use_dynamic_bsz: true, fsdp_config.param_offload: true}
    ref: {log_prob_use_dynamic_bsz: true, fsdp_config.param_offload: true}
    rollout: {log_prob_use_dynamic_bsz: true, free_cache_engine: true}
accelerators:
  nvidia:  # scaled from verl's 7B example: it has none for 32B
    args:
      actor_rollout_ref:
        model.use_fused_kernels: true
        actor: {ppo_max_token_len_per_gpu: 12288, fsdp_config.optimizer_offload: true}
        ref.log_prob_max_token_len_per_gpu: 12288
        rollout: {log_prob_max_token_len_per_gpu: 12288, enable_chunked_prefill: false, enforce_eager: false}
  ascend:
    env: {USE_OPTIMIZED_MODEL: 0, VLLM_ASCEND_ENABLE_NZ: 0, VLLM_USE_V1: 1}
    args:
      actor_rollout_ref:
        actor:
          ppo_mini_batch_size: 32
          ppo_max_token_len_per_gpu: 768
          ulysses_sequence_parallel_size: 4
          fsdp_config.optimizer_offload: false  # turn it on if memory runs out
        ref: {log_prob_max_token_len_per_gpu: 768, ulysses_sequence_parallel_size: 4}
        rollout:
          log_prob_max_token_len_per_gpu: 768
          enable_chunked_prefill: true
          enforce_eager: true
          +engine_kwargs.vllm.mm_processor_cache_gb: 0
          checkpoint_engine.update_weights_bucket_megabytes: 4096  # the embedding needs 2970 MiB
