"""`render|launch|status HOST WORKDIR JOBS COMMAND...`, where an empty HOST is the login node."""

import getpass
import shlex
import sys

import nemo_run as run

TITLE = "train"


def main(action: str, host: str, workdir: str, jobs: str, *command: str) -> None:
    if action == "status":
        with run.Experiment.from_title(TITLE) as experiment:
            experiment.status()
        return
    # LocalTunnel cannot submit from a folder of the user's choice.
    tunnel = run.SSHTunnel(host=host, user=getpass.getuser(), job_dir=workdir) if host else run.LocalTunnel(job_dir="")
    executor = run.SlurmExecutor(
        account=getpass.getuser(),
        time="10",
        tunnel=tunnel,
        packager=run.GitArchivePackager() if host else run.Packager(),
        poll_estimated_start_time=False,
    )
    # With its 16 workers it opens more channels than sshd allows. The status at its exit is not part of a launch.
    with run.Experiment(TITLE, threadpool_workers=4, skip_status_at_exit=True) as experiment:
        for number in range(int(jobs)):
            task = run.Script(inline=shlex.join(command), env={"SEED": str(number)})
            experiment.add(task, executor=executor, name=f"seed-{number}")
        if action == "render":
            experiment.dryrun()
        else:
            experiment.run(detach=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
