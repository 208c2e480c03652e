"""Stands in for MindSpeed-LLM's trainer."""

from pathlib import Path

import megatron_trainer
import standin

Path(f"{standin.flag('--data-path')}_packed_labels_document.idx").stat()
megatron_trainer.main()
