extends: ../common/mindspeed-fused.yaml
name: qwen3-32b
description: Full fine-tuning on alpaca with MindSpeed-LLM
architecture: qwen3-32b
model: Qwen/Qwen3-32B
args:
  tensor-model-parallel-size: 8
