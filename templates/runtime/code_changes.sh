# shellcheck shell=bash
# ---- What a job has left unchanged in its copy of the code. The login node's commands use this too.

code::list() (cd -- "$1" && find . -type f ! -path $'*\n*' \( -perm -u+x -printf x -o -printf - \) -printf '%s/%T@/%p\n')

# In a run directory: prints "./NAME" for each file of code/ that has the snapshot's mode, time and content.
code::unchanged() (
    local alike='' tree
    # shellcheck disable=SC2030,SC2031  # The locale is meant to change only in this subshell.
    export LC_ALL=C
    [[ -d snapshot && ! -L code ]] || exit 0
    alike=$({ code::list snapshot && code::list code; } | sort | uniq -d | cut -d / -f 3-)
    for tree in snapshot code; do (cd -- "$tree" && xargs -d '\n' sha256sum -- <<<"$alike"); done |
        sort | uniq -d | sed -n 's/^[0-9a-f]*  //p'
) 2>/dev/null
