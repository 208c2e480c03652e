# shellcheck shell=bash
# Searches logs for the user's --grep pattern.

declare pattern # A POSIX extended regular expression. An empty one matches every line.

# env sets the locale, because bash would print a warning if the locale is missing, and grep would not.
# shellcheck disable=SC2120 # Only some commands pass options.
search() { env LC_ALL=C.UTF-8 grep -aE "$@" -e "$pattern"; }

check_pattern() {
    local stderr
    stderr=$(search 2>&1 </dev/null)
    (($? < 2)) || fail 2 "--grep $pattern: not an extended regular expression: ${stderr#grep: }"
}
