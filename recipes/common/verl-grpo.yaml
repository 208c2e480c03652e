# What the verl GRPO recipes share. Paths, sizes of the allocation and the save interval come from the recipe's keys.
framework: verl
resources: {nodes: 2, devices: 8, time: 24:00:00, exclusive: true}
checkpoints: {every: 20, keep: 2}
args:
  algorithm: {adv_estimator: grpo, use_kl_in_reward: false}
  data:
    train_batch_size: 512
    max_prompt_length: 1024
    max_response_length: 2048
    filter_overlong_prompts: true
    truncation: error
  actor_rollout_ref:
    model: {use_remove_padding: true, enable_gradient_checkpointing: true}
    actor:
      optim.lr: 1e-6
      ppo_mini_batch_size: 128
      use_kl_loss: true
      kl_loss_coef: 0.001
      kl_loss_type: low_var_kl
      entropy_coeff: 0
    rollout: {name: vllm, n: 5, tensor_model_parallel_size: 4, gpu_memory_utilization: 0.6}
  trainer: {test_freq: 5, total_epochs: 15}
accelerators:
  nvidia:
    image: verlai/verl:vllm024.dev2
  ascend:
    image: quay.io/ascend/verl:v0.8.0-cann9.0.0-torch_npu2.9.0.post2-910b-ubuntu22.04-py3.11-vllm
    args:
      actor_rollout_ref: {actor.use_torch_compile: false, ref.use_torch_compile: false}
