# shellcheck shell=bash
# ---- The import, with Apptainer.

registry::suffix() { echo sif; }

registry::import() { apptainer pull "$2" "docker://$(registry::pinned "$1" @ | tr '#' /)"; }
