extends: ../qwen3-8b/verl-sft.yaml
name: qwen3-tiny-sft
description: verl's SFT trainer on two CPU nodes, with a generated model and data
architecture: !unset
model: !unset    # generated, unless you name one
dataset: !unset  # also generated, unless you name one
image: !unset
resources: {nodes: 2, devices: 0, time: 1h}
checkpoints: {every: 30}
env: {OMP_NUM_THREADS: 1, TORCHDYNAMO_DISABLE: 1}
args:
  trainer.device: cpu
  +model.override_config.attn_implementation: sdpa
  data: {train_batch_size: 16, num_workers: 0}
  optim.lr: 3e-3
