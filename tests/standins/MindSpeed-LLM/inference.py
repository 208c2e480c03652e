"""Stands in for MindSpeed-LLM's text generation."""

import os

import layout
import standin

if os.environ["RANK"] == "0":
    standin.record("infer", step=layout.loaded_step())
    standin.misbehave("infer")
    print("stand-in: fine, thanks")
