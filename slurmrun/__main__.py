"""The `slurmrun` program: the command line, and what concerns the whole process."""

import gc
import sys


def run() -> None:
    # Start-up makes many objects and no garbage, and the collector's rounds over them are a tenth of a render.
    gc.set_threshold(100_000)
    try:
        from slurmrun.cli import main

        main(prog_name="slurmrun")
    except KeyboardInterrupt:  # before click is there to catch it
        sys.exit(130)
    finally:
        gc.freeze()  # Spares the rounds at exit.


if __name__ == "__main__":
    run()
