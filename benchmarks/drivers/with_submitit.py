"""`render|launch|status FOLDER JOBS COMMAND...`"""

import sys
from pathlib import Path

import submitit


def main(action: str, folder: str, jobs: str, *command: str) -> None:
    ids = Path(folder, "ids")
    if action == "status":
        known = [submitit.SlurmJob(folder, job_id) for job_id in ids.read_text().split()]
        print(*(f"{job.job_id} {job.state}" for job in known), sep="\n")
        return
    executor = submitit.SlurmExecutor(folder)
    executor.update_parameters(time=10)
    if action == "render":
        # It has no public dry run.
        print(executor._make_submission_file_text(executor._submitit_command_str, "render"))
        return
    work = submitit.helpers.CommandFunction(list(command))
    ids.write_text(" ".join(executor.submit(work).job_id for _ in range(int(jobs))))


if __name__ == "__main__":
    main(*sys.argv[1:])
