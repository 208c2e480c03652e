"""Run one daemon and adopt its orphans, so that all it ever starts stays below one process.

A program, not a module: keeper.py DIRECTORY NAME PID_FILE. The daemon's argv and environment come as JSON
on standard input. It returns once the daemon runs, and stays in the background until the last descendant ends.
"""

import ctypes
import json
import os
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36


def main(pid_file: str) -> None:
    argv, env = json.load(sys.stdin)
    started, tell_started = os.pipe()
    if os.fork():
        os.close(tell_started)
        os._exit(0 if os.read(started, 1) else 1)
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("error: this kernel does not let a process adopt orphans")
    # Signals that the caller ignores or blocks would be so in every job.
    catchable = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
    pid = os.posix_spawn(argv[0], argv, env, setsigdef=catchable, setsigmask=(), setsid=True)
    with open("/proc/sys/kernel/random/boot_id") as boot, open(f"/proc/{pid}/stat") as stat, open(pid_file, "w") as out:
        print(pid, stat.read().rpartition(")")[2].split()[19], boot.read().strip(), file=out)
    os.write(tell_started, b".")
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return


if __name__ == "__main__":
    main(sys.argv[3])
