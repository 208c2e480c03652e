extends: ../qwen3-8b/verl-grpo.yaml
name: qwen3-tiny-grpo
description: GRPO with verl on two CPU nodes, with a generated model and data
architecture: !unset
model: !unset    # generated, unless you name one
dataset: !unset  # also generated, unless you name one
image: !unset
resources: {nodes: 2, devices: 0, time: 1h}
checkpoints: {every: 5}
env: {OMP_NUM_THREADS: 1, TORCHDYNAMO_DISABLE: 1}
args:
  trainer: {device: cpu, total_epochs: 1}
  data: {train_batch_size: 16, max_response_length: 16, dataloader_num_workers: 0}
  actor_rollout_ref:
    model:
      +override_config.attn_implementation: sdpa
      lora.merge: true  # With LoRA, the CPU rollout needs unsharded weights.
    actor:
      strategy: fsdp2  # torch refuses FSDP1 on a CPU.
      optim.lr: 1e-3
      ppo_mini_batch_size: 16
      use_dynamic_bsz: true
      ppo_max_token_len_per_gpu: 2048
    rollout: {name: cpu, n: 4, tensor_model_parallel_size: 1, agent.num_workers: 1}
  # Each worker is a process that imports torch, which is most of the start-up.
  reward.num_workers: 1
  transfer_queue.backend.SimpleStorage.num_data_storage_units: 1
