extends: ../common/mindspeed-lora.yaml
name: qwen3-30b-a3b-lora
architecture: qwen3-30b-a3b
model: Qwen/Qwen3-30B-A3B
env: {PYTORCH_NPU_ALLOC_CONF: "expandable_segments:True"}
args:
  tensor-model-parallel-size: 4
  pipeline-model-parallel-size: 1
  expert-model-parallel-size: 1
  sequence-parallel: true
  micro-batch-size: 8
  global-batch-size: 64
  moe-layer-freq: -1
  first-k-dense-replace: -1
  moe-aux-loss-coeff: 0.001
  moe-token-dispatcher-type: alltoall_seq
  moe-router-load-balancing-type: aux_loss
  moe-grouped-gemm: true
  moe-permutation-async-comm: true
  norm-topk-prob: true
