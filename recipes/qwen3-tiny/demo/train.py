"""Train a tiny Qwen3 under torchrun. It resumes by itself, and on SIGUSR1 it saves and exits 0."""

import argparse
import os
import signal
import threading
from pathlib import Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: stop.set())

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--steps", type=positive, default=300, help="optimizer steps in all")
    parser.add_argument("--batch-size", type=positive, default=16, help="sequences a step, on each rank")
    parser.add_argument("--lr", type=float, default=3e-3, help="peak learning rate")
    parser.add_argument("--seed", type=int, default=0, help="decides the first weights and the text")
    parser.add_argument("--step-seconds", type=float, default=0, help="least time a step takes, to slow a run down")
    options = parser.parse_args()
    if not (os.environ.get("SLURMRUN_OUTPUT_DIR") and "RANK" in os.environ):
        parser.error("run this under torchrun, with SLURMRUN_OUTPUT_DIR set")

    # torch takes seconds to import, and a SIGUSR1 with no handler yet would kill the process.
    import loop

    output = Path(os.environ["SLURMRUN_OUTPUT_DIR"])
    loop.train(options, output, int(os.environ.get("SLURMRUN_CHECKPOINT_EVERY") or 20), stop)
    # All is saved and printed. gloo can deadlock as it is torn down, and Python drops the handler as it shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()
