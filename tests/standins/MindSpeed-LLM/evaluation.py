"""Stands in for MindSpeed-LLM's evaluation. Of 10000 answers, 5000 are right, and one more for each step trained."""

import os
from pathlib import Path

import layout
import standin

if os.environ["RANK"] == "0":
    right = 5000 + layout.loaded_step()
    Path(standin.flag("--task-data-path")).stat()
    standin.record(stage := "evaluate" if right > 5000 else "evaluate-base")
    standin.misbehave(stage)
    standin.say("mmlu", right=right, total=10000, share=right / 10000)
