"""The entry point of the `slurmrun` program, with the settings that affect the whole process."""

import gc
import sys


def run() -> None:
    # Start-up creates many objects and no garbage. Collecting less often makes `render` about 10% faster.
    gc.set_threshold(100_000)
    try:
        from slurmrun.cli import main

        main(prog_name="slurmrun")
    except KeyboardInterrupt:  # Ctrl-C before click has started
        sys.exit(130)
    finally:
        gc.freeze()  # Skip garbage collection at exit.


if __name__ == "__main__":
    run()
