name: qwen2.5-vl-32b
description: Fine-tuning on pictures and conversations; runs on MindSpeed-LLM's sibling, MindSpeed-MM
framework: mindspeed-llm
architecture: qwen2.5-vl-32b
model: Qwen/Qwen2.5-VL-32B-Instruct
dataset: llava-instruct
resources: {nodes: 2, devices: 8, time: 24:00:00, exclusive: true}
checkpoints: {every: 200, keep: 2}
env:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  TASK_QUEUE_ENABLE: 2
  COMBINED_ENABLE: 1
  CPU_AFFINITY_CONF: 1
  HCCL_CONNECT_TIMEOUT: 1200
  NPU_ASD_ENABLE: 0
  ASCEND_LAUNCH_BLOCKING: 0
  ACLNN_CACHE_LIMIT: 100000
  ASCEND_GLOBAL_LOG_LEVEL: 3
  ASCEND_SLOG_PRINT_TO_STDOUT: 0
  PYTORCH_NPU_ALLOC_CONF: "expandable_segments:True"
args:
  # Two files in the checkout. The first describes the model. Each node gets a copy of the second with this run's paths.
  mm-model: examples/qwen2.5vl/model_32b.json
  mm-data: examples/qwen2.5vl/data_32b.json
  mm-tool: mindspeed_mm/tools/tools.json
  # The run
  tensor-model-parallel-size: 2
  pipeline-model-parallel-size: 8
  context-parallel-size: 1
  context-parallel-algo: ulysses_cp_algo
  micro-batch-size: 1
  global-batch-size: 96
  seq-length: 1024
  variable-seq-lengths: true
  train-iters: 10000
  seed: 42
  num-workers: 8
  log-interval: 1
  log-tps: true
  eval-interval: 10000
  eval-iters: 5000
  # The optimizer
  lr: 1.0e-5
  lr-decay-style: cosine
  lr-warmup-fraction: 0.1
  weight-decay: 0
  clip-grad: 0.0
  adam-beta1: 0.9
  adam-beta2: 0.999
  use-distributed-optimizer: true
  # Qwen2.5-VL
  tokenizer-type: NullTokenizer
  vocab-size: 152064
  make-vocab-size-divisible-by: 1
  normalization: RMSNorm
  swiglu: true
  # The engine
  use-mcore-models: true
  ckpt-format: torch
  distributed-backend: nccl  # MindSpeed maps it to HCCL
  distributed-timeout-minutes: 20
  bf16: true
  use-flash-attn: true
  use-fused-rmsnorm: true
  use-fused-swiglu: true
  no-gradient-accumulation-fusion: true
  no-masked-softmax-fusion: true
