"""Stands in for MindSpeed-LLM's tokenizing of a data set."""

from pathlib import Path

import standin

standin.record("data")
Path(standin.flag("--input")).stat()
standin.misbehave("data")
for column in ("input_ids", "attention_mask", "labels"):
    for kind in ("bin", "idx"):
        # Like the real one, it does not make the folder.
        Path(f"{standin.flag('--output-prefix')}_packed_{column}_document.{kind}").write_text("stand-in")
