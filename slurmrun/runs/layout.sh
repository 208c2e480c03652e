# shellcheck shell=bash
# The full paths of the workdir's folders. Only the cluster knows the home folder.

if [[ $workdir == '~'* ]]; then workdir=$HOME${workdir:1}; fi
# shellcheck disable=SC2034 # Most commands use only some of them.
runs=$workdir/$path_runs active=$workdir/$path_active recent=$workdir/$path_recent \
    incoming=$workdir/$path_incoming snapshots=$workdir/$path_snapshots
