"""Qwen3's architecture at a size that one CPU core can train. Tokens 0 to 255 are bytes."""

from transformers import Qwen3Config, Qwen3ForCausalLM

END_OF_TEXT = 256
CONTEXT = 64


def build() -> Qwen3ForCausalLM:
    return Qwen3ForCausalLM(  # type: ignore[no-untyped-call]
        Qwen3Config(
            vocab_size=END_OF_TEXT + 1,
            hidden_size=96,
            intermediate_size=256,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=24,
            max_position_embeddings=CONTEXT,
            eos_token_id=END_OF_TEXT,
            pad_token_id=END_OF_TEXT,
        )
    )
