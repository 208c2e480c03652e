# shellcheck shell=bash disable=SC2016
# For each path: the path in full, and "EXISTS FREE_BLOCKS BLOCKS BLOCK_SIZE", each ended by NUL.

places() {
    local path
    for path; do
        if [[ $path == '~'* ]]; then path=$HOME${path:1}; fi
        # A mount whose server is away never answers.
        printf '%s\0%s\0' "$path" "$(timeout -s KILL 10 bash -c '
            if [[ -e $0 ]]; then echo yes; else echo no; fi
            path=$0
            until [[ -e $path ]]; do path=${path%/*} path=${path:-/}; done
            exec stat -f -c "%a %b %S" -- "$path"' "$path" 2>/dev/null)"
    done
}
