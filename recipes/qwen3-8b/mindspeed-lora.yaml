extends: ../common/mindspeed-lora.yaml
name: qwen3-8b-lora
architecture: qwen3-8b
model: Qwen/Qwen3-8B
args:
  tensor-model-parallel-size: 1
