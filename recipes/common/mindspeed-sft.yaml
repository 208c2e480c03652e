# What the MindSpeed-LLM fine-tuning recipes share. The model's sizes come from `architecture`.
framework: mindspeed-llm
dataset: alpaca
resources: {nodes: 2, devices: 8, time: 24:00:00, exclusive: true}
checkpoints: {every: 200, keep: 2}
env: {CUDA_DEVICE_MAX_CONNECTIONS: 1}  # Megatron requires it, also on NPUs
args:
  # The run
  stage: sft
  prompt-type: qwen3
  is-instruction-dataset: true
  split: 100,0,0
  seq-length: 4096
  no-pad-to-seq-lengths: true
  train-iters: 2000
  micro-batch-size: 1
  global-batch-size: 16
  pipeline-model-parallel-size: 2
  seed: 42
  log-interval: 1
  eval-interval: 2000
  eval-iters: 0
  # The optimizer
  lr: 1.25e-6
  min-lr: 1.25e-7
  weight-decay: 0.1
  clip-grad: 1.0
  adam-beta1: 0.9
  adam-beta2: 0.95
  initial-loss-scale: 4096
  use-distributed-optimizer: true
  # Qwen3
  spec: [mindspeed_llm.tasks.models.spec.qwen3_spec, layer_spec]
  max-position-embeddings: 4096
  make-vocab-size-divisible-by: 1
  position-embedding-type: rope
  use-rotary-position-embeddings: true
  rotary-base: 1000000
  normalization: RMSNorm
  norm-epsilon: 1e-6
  qk-layernorm: true
  group-query-attention: true
  untie-embeddings-and-output-weights: true
  disable-bias-linear: true
  swiglu: true
  attention-dropout: 0.0
  hidden-dropout: 0.0
  tokenizer-type: PretrainedFromHF
  # The engine
  use-mcore-models: true
  transformer-impl: local
  ckpt-format: torch
  distributed-backend: nccl  # MindSpeed maps it to HCCL
  bf16: true
  use-flash-attn: true
  attention-softmax-in-fp32: true
  no-gradient-accumulation-fusion: true
  no-masked-softmax-fusion: true
