"""Press Tab in a real bash."""

import os
import re
import shlex
import subprocess
import sys

from support.lab import executable
from support.paths import REPOSITORY


def tab(folder, *lines, **variables):
    """What each line has become after one Tab, or after Alt-* for a line that ends with `*`."""
    manual = "".join(page.read_text("utf-8") for page in sorted((REPOSITORY / "docs").rglob("*.md")))
    turn_on = re.search(r"eval [^`\n]*bash_source[^`\n]*", manual)[0]
    programs = executable(folder / "bin/slurmrun", f'exec {shlex.quote(sys.executable)} -m slurmrun "$@"').parent
    show = r"""bind -x '"\C-t": printf "%s\n" "$READLINE_LINE" >&3; READLINE_LINE='"""
    keys = "".join(f"slurmrun {line[:-1]}\x1b*\x14" if line[-1] == "*" else f"slurmrun {line}\t\x14" for line in lines)
    env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "INPUTRC": os.devnull, "HISTFILE": os.devnull}
    done = subprocess.run(
        ["bash", "--norc", "-i"],
        input=f"exec 3>&1; {turn_on}; {show}\n{keys}\n",
        env=env | {"TERM": "xterm"} | variables,
        cwd=folder,
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=120,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return [line.removeprefix("slurmrun ").rstrip() for line in done.stdout.splitlines()]
