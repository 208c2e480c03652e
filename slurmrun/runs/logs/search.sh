# shellcheck shell=bash disable=SC2120,SC2154
# The user's `pattern`, a POSIX ERE. An empty one matches every line.

# Through env, because bash would warn where the locale is missing, and grep does without.
search() { env LC_ALL=C.UTF-8 grep -aE "$@" -e "$pattern"; }

check_pattern() {
    local said
    said=$(search 2>&1 </dev/null)
    (($? < 2)) || fail 2 "--grep $pattern: not an extended regular expression: ${said#grep: }"
}
