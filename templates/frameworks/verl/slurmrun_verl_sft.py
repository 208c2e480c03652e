"""python3 -m slurmrun_verl_sft MODULE ARGUMENT...: run verl's SFT trainer, with a fix for its resume.

A checkpoint from the last step of an epoch holds a data loader that has nothing left. verl restores it for the next
epoch, which then has no steps, and can exit with status 0 although training is not complete.
"""

import os
import runpy
import sys
from typing import Any

# With this, the trainer prints how many steps it plans, whichever engine it uses.
os.environ.setdefault("VERL_SFT_LOGGING_LEVEL", "INFO")

from verl.utils.checkpoint import CheckpointHandler

restore_loader = CheckpointHandler._load_dataloader_state


def restore_loader_within_epoch(handler: Any, checkpoint: str) -> None:
    if handler.resume_global_step % len(handler.train_dataloader):
        restore_loader(handler, checkpoint)


CheckpointHandler._load_dataloader_state = restore_loader_within_epoch
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
