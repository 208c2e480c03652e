# shellcheck shell=bash disable=SC2034,SC2154
# ---- Answers that can be trusted, from Slurm and from network storage. The login node's commands use these too.

# Runs one of Slurm's commands. It fails if the command does, and also if it only complains, as Slurm's commands can
# do with status 0. Its output is then no answer. Notes about the site's configuration are not complaints.
sr::ask() {
    local said line status
    { said=$("$@" 2>&1 >&3 3>&-); } 3>&1
    status=$?
    while IFS= read -r line; do
        [[ ${line,,} =~ warning:|ignoring|obsolete|deprecated|defunct|nodenames=|slurm\.conf ]] && continue
        if [[ ${line,,} =~ error|fatal|denied|timed\ out|unable\ to|cannot ]]; then status=$((status ? status : 1)); fi
    done <<<"$said"
    if ((status)); then printf '%s\n' "${said:-$1 ended with status $status}" >&2; fi
    return "$status"
}

# NFS answers from its cache for up to a minute, even "no such file". Listing a folder makes it ask the server.
sr::refresh() {
    local folder
    for folder; do : "$folder"/*; done
}

# Whether a path exists, which another node may just have made or removed.
sr::exists() {
    sr::refresh "${1%/*/*}" "${1%/*}"
    [[ -e $1 ]]
}

# Writes a new file. Of several writers, on any nodes, exactly one succeeds. A full disk leaves no empty file.
sr::create() { (set -o noclobber && exec >"$1" && { printf '%s\n' "$2" || ! rm -- "$1"; }) 2>/dev/null; }
