# shellcheck shell=bash disable=SC2034,SC2154
# ---- The Python modules at the end of this script. Each attempt writes them to its folder, for the stages to import.

modules::write() { mkdir -p -- "$sr_notes/python" && cat >"$sr_notes/python/$1.py"; }

modules::environment() { export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$sr_notes/python; }
