"""`JOBS COMMAND...`: what `torchx run` does, many times in one process. Prints the jobs' handles."""

import sys

from torchx.runner import get_runner


def main(jobs: str, *command: str) -> None:
    with get_runner() as runner:
        for _ in range(int(jobs)):
            print(runner.run_component("utils.sh", list(command), "slurm", {"time": "10"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
