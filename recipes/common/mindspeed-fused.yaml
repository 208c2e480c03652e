# The schedule and fused kernels of every MindSpeed-LLM recipe except the full fine-tuning of Qwen3-8B.
extends: mindspeed-sft.yaml
args:
  lr-decay-style: cosine
  lr-warmup-fraction: 0.01
  init-method-std: 0.01
  use-fused-rotary-pos-emb: true
  use-fused-swiglu: true
  use-fused-rmsnorm: true
  tokenizer-not-use-fast: true
  no-shared-storage: true
