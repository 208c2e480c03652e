extends: ../common/mindspeed-sft.yaml
name: qwen3-8b
description: Full fine-tuning on alpaca with MindSpeed-LLM
architecture: qwen3-8b
model: Qwen/Qwen3-8B
resources: {nodes: 1}
env: {PYTORCH_NPU_ALLOC_CONF: "expandable_segments:True"}
args:
  tensor-model-parallel-size: 1
  sequence-parallel: true
  max-position-embeddings: 32768
  eval-interval: 1000
  exit-on-missing-checkpoint: true
