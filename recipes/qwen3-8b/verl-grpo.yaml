extends: ../common/verl-grpo.yaml
name: qwen3-8b
description: GRPO on gsm8k with verl and FSDP
architecture: qwen3-8b
model: Qwen/Qwen3-8B
dataset: gsm8k
resources: {nodes: 1}
args:
  actor_rollout_ref:
    actor: {strategy: fsdp, fsdp_config: {param_offload: false, optimizer_offload: false}}
    ref.fsdp_config.param_offload: true
    rollout.tensor_model_parallel_size: 2
accelerators:
  nvidia:
    args:
      data.train_batch_size: 1024
      actor_rollout_ref:
        actor: {ppo_mini_batch_size: 256, use_dynamic_bsz: true, ppo_max_token_len_per_gpu: 24576}
        ref: &log_prob {log_prob_use_dynamic_bsz: true, log_prob_max_token_len_per_gpu: 24576}
        rollout: *log_prob
  ascend:
    args:
      data: {train_batch_size: 256, max_prompt_length: 512, max_response_length: 1024}
      actor_rollout_ref:
        actor:
          ppo_mini_batch_size: 64
          ppo_micro_batch_size_per_gpu: 10
          fsdp_config.forward_prefetch: true
          entropy_from_logits_with_chunking: true
        ref:
          log_prob_micro_batch_size_per_gpu: 32
          fsdp_config.forward_prefetch: true
          entropy_from_logits_with_chunking: true
        rollout:
          log_prob_micro_batch_size_per_gpu: 32
          checkpoint_engine.update_weights_bucket_megabytes: 4096  # the embedding needs 2374 MiB
