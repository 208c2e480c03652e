# shellcheck shell=bash disable=SC2034,SC2154
# ---- The import, with Apptainer.

registry::suffix() { echo sif; }

registry::import() { apptainer pull "$2" "docker://$(registry::pinned "$1" @ | tr '#' /)"; }
