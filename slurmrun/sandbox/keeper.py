"""Run one daemon and adopt its orphans, so that every process it starts remains a descendant of this one.

Usage: keeper.py DIRECTORY NAME PID_FILE, with the daemon's argv and environment as JSON on standard input.
It returns when the daemon has started, and continues in the background until the last descendant has ended.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys

_PR_SET_CHILD_SUBREAPER = 36


def _reset_signals() -> None:
    """Otherwise every job would inherit the signals that the caller ignores or blocks."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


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
    # Not posix_spawn: a Python built for an old C library, as conda's is, has no `setsid` there.
    daemon = subprocess.Popen(argv, env=env, start_new_session=True, preexec_fn=_reset_signals)
    pid = daemon.pid
    with open("/proc/sys/kernel/random/boot_id") as boot, open(f"/proc/{pid}/stat") as stat, open(pid_file, "w") as out:
        print(pid, stat.read().rpartition(")")[2].split()[19], boot.read().strip(), file=out)
    os.write(tell_started, b".")
    try:
        while True:
            os.wait()
    except ChildProcessError:
        daemon.wait()


if __name__ == "__main__":
    main(sys.argv[3])
