"""python3 -m slurmrun_mindspeed_export ARGUMENT...: run MindSpeed-LLM's convert_ckpt_v2.py, with a fix for Qwen3.

Megatron stores the Q, K and V rows of each attention group together. MindSpeed-LLM 26.1.0 undoes that only for models
that have this setting, which Qwen3 lacks, and so exports scrambled attention weights. Other versions ignore it.
"""

import runpy

from mindspeed_llm.tasks.checkpoint.model_builder import MegatronModel

MegatronModel.qkv_split = "per_group"
runpy.run_path("convert_ckpt_v2.py", run_name="__main__")
