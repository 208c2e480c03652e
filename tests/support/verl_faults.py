"""A verl plugin: in the first attempt, the SFT trainer is killed just after it has saved step $KILL_AFTER_STEP."""

import os
import signal

from verl.utils.checkpoint import CheckpointHandler

save = CheckpointHandler.save_checkpoint


def save_and_die(handler, step):
    save(handler, step)
    if (os.environ["SLURMRUN_ATTEMPT"], os.environ["KILL_AFTER_STEP"]) == ("0", str(step)):
        os.kill(os.getpid(), signal.SIGKILL)


CheckpointHandler.save_checkpoint = save_and_die
