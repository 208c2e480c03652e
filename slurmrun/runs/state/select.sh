# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# From what the user calls a run to its id.

# recent/ names the runs submitted last, since a look at each of many thousands takes Lustre seconds.
prune_recent() {
    # shellcheck disable=SC2012
    (cd -- "$workdir/recent" && ls -t | tail -n +101 | xargs -r rm -f --) 2>/dev/null
    return 0
}

# The N newest runs.
newest() {
    local id ids=()
    while ((${#ids[@]} < $1)) && read -r id; do
        if [[ -e $runs/$id/run.json ]]; then ids+=("$id"); fi
    done < <(ls -t -- "$workdir/recent" 2>/dev/null)
    if ((${#ids[@]} == $1)); then printf '%s\n' "${ids[@]}" && return; fi
    # A folder is at least as new as its run.json, which is written at each submission.
    # shellcheck disable=SC2012
    mapfile -t ids < <(ls -t -- "$runs" 2>/dev/null | head -n $(($1 + 30)))
    ((${#ids[@]})) || return 0
    # shellcheck disable=SC2012
    (cd -- "$runs" && ls -t -- "${ids[@]/%//run.json}" 2>/dev/null | head -n "$1" | cut -d / -f 1)
}

# with_job JOB FOLDER...: of the runs that the folders name, the last to have that job.
with_job() {
    local id
    cd -- "$runs" && find "${@:2}" -mindepth 1 -maxdepth 1 -printf '%f\n' | while read -r id; do
        printf '%s\0' "$id"/state/{submission,claim}.*
    done | xargs -0r grep -lZE "\"job\": \"$1\"|^$1\$" -- | xargs -0r ls -t -- | sed 's,/.*,,; q'
} 2>/dev/null

# Sets `found`.
find_run() {
    local matches=() path
    if [[ $1 == last ]]; then
        found=$(newest 1)
        [[ $found ]] || fail 2 "there is no run in $runs yet"
        return
    elif [[ $1 =~ ^[0-9]+$ ]]; then
        found=$(with_job "$1" "$workdir"/{active,recent})
        [[ $found ]] || found=$(with_job "$1" "$runs")
        [[ $found ]] || fail 2 "no run in $runs has the job id $1"
        return
    elif [[ -e $runs/$1/run.json ]] || sr::exists "$runs/$1/run.json"; then
        found=$1
        return
    fi
    for path in "$runs/$1"*/run.json; do
        if [[ -e $path ]]; then path=${path%/*} && matches+=("${path##*/}"); fi
    done
    ((${#matches[@]})) || fail 2 "no run in $runs starts with $1"
    ((${#matches[@]} == 1)) || fail 2 "${#matches[@]} runs start with $1, such as ${matches[*]:0:5}"
    found=${matches[0]}
}

# Sets `selected` from the names given, else to all runs, else to the active and recent ones.
select_runs() {
    local name
    selected=()
    if (($#)); then
        for name; do find_run "$name" && selected+=("$found"); done
    elif [[ $all ]]; then
        mapfile -t selected < <(ls -- "$runs" 2>/dev/null)
    else
        mapfile -t selected < <({ newest 20 && ls -- "$workdir/active" 2>/dev/null; } | sort -u)
    fi
}
