# shellcheck shell=bash
# Finds a run's id from what the user typed: an id, a prefix of one, `last`, or a Slurm job id.

# Keeps the 100 newest entries of the list of recent runs. The list exists because Lustre needs seconds to
# check the times of thousands of runs.
prune_recent() {
    # shellcheck disable=SC2012 # ls sorts by time, and run ids have no special characters.
    (cd -- "$recent" && ls -t | tail -n +101 | xargs -r rm -f --) 2>/dev/null
    return 0
}

# newest_runs COUNT
# shellcheck disable=SC2012 # As above.
newest_runs() {
    local id ids=()
    while ((${#ids[@]} < $1)) && read -r id; do
        if [[ -e $runs/$id/$path_record ]]; then ids+=("$id"); fi
    done < <(ls -t -- "$recent" 2>/dev/null)
    if ((${#ids[@]} == $1)); then printf '%s\n' "${ids[@]}" && return; fi
    # A run's folder is at least as new as its record, which is written at each submission.
    mapfile -t ids < <(ls -t -- "$runs" 2>/dev/null | head -n $(($1 + 30)))
    ((${#ids[@]})) || return 0
    (cd -- "$runs" && ls -t -- "${ids[@]/%//$path_record}" 2>/dev/null | head -n "$1" | cut -d / -f 1)
}

# run_with_job JOB FOLDER... Among the runs listed in the folders, prints the latest one that had this job id.
run_with_job() {
    local id
    cd -- "$runs" && find "${@:2}" -mindepth 1 -maxdepth 1 -printf '%f\n' | while read -r id; do
        printf '%s\0' "$id/$path_submission".* "$id/$path_claim".*
    done | xargs -0r grep -lZE "\"job\": \"$1\"|^$1\$" -- | xargs -0r ls -t -- | sed 's,/.*,,; q'
} 2>/dev/null

# find_run NAME. Sets `found` to the run's id.
find_run() {
    local matches=() path
    if [[ $1 == last ]]; then
        found=$(newest_runs 1)
        [[ $found ]] || fail 2 "there is no run in $runs yet"
        return
    elif [[ $1 =~ ^[0-9]+$ ]]; then
        found=$(run_with_job "$1" "$active" "$recent")
        [[ $found ]] || found=$(run_with_job "$1" "$runs")
        [[ $found ]] || fail 2 "no run in $runs has the job id $1"
        return
    elif [[ -e $runs/$1/$path_record ]] || sr::exists "$runs/$1/$path_record"; then
        found=$1
        return
    fi
    for path in "$runs/$1"*/"$path_record"; do
        if [[ -e $path ]]; then path=${path%/*} && matches+=("${path##*/}"); fi
    done
    ((${#matches[@]})) || fail 2 "no run in $runs starts with $1"
    ((${#matches[@]} == 1)) || fail 2 "${#matches[@]} runs start with $1, such as ${matches[*]:0:5}"
    found=${matches[0]}
}
