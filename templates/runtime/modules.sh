# shellcheck shell=bash
# ---- The Python modules at the end of this script. Each attempt writes them to its folder, for the stages to import.

modules::write() { mkdir -p -- "$sr_attempt_state/python" && cat >"$sr_attempt_state/python/$1.py"; }

modules::environment() { export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$sr_attempt_state/python; }
