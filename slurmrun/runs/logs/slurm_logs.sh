# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# The daemons' lines that match `about`, as "[SOURCE] LINE", and "note: TEXT" for a log that cannot be read.

# FILE ERE. The log before the last rotation counts too.
lines_about() {
    [[ -f $1 && -r $1 ]] || return 1
    cat -- "$1.1" "$1" 2>/dev/null | LC_ALL=C grep -aiE -e "$2"
    return 0
}

show() {
    local line
    search | if [[ $tail ]]; then tail -n "$tail"; else cat; fi |
        while IFS= read -r line; do printf '[%s] %s\n' "$1" "$line"; done
}

# SOURCE FILE
say_why_not() {
    if [[ $2 != /* ]]; then
        echo "note: $1 logs to syslog, not to a file; ask the site"
    elif [[ -e $2 || (-d ${2%/*} && ! -x ${2%/*}) ]]; then
        echo "note: the log of $1 is not readable: you have no permission for $2"
    else
        echo "note: the log of $1 is not readable from here: $2 is on its own machine"
    fi
}

# Sets `value`.
setting() {
    local -r row=$'\n'"$1 *= *([^"$'\n'"]*)"
    value=''
    if [[ $config =~ $row ]]; then value=${BASH_REMATCH[1]}; fi
}

node_log() {
    local file=${2//%n/$1} host=$1 said
    if [[ $file == *%h* ]]; then
        if [[ $(scontrol show node "$1" 2>/dev/null) =~ NodeHostName=([^[:space:]]+) ]]; then host=${BASH_REMATCH[1]}; fi
        file=${file//%h/$host}
    fi
    # A path that is the same on every node is, on this machine, this machine's log.
    if [[ $file != "$2" || ${HOSTNAME%%.*} == "$1" ]] && said=$(lines_about "$file" "$about"); then
        :
    elif [[ $job && $file == /* && " $job_nodes " == *" $1 "* ]]; then
        said=$(timeout -k 2 20 srun --jobid="$job" --overlap --quiet --job-name=slurmrun-logs --chdir=/ --nodes=1 \
            --ntasks=1 --mem=0 --nodelist="$1" bash -c "$(declare -f lines_about)"'; lines_about "$@" || echo -' \
            logs "$file" "$about" 2>/dev/null </dev/null) || said=-
        if [[ $said == - ]]; then echo "note: the log of $1 is not readable, even on the node: $file" && return; fi
    elif [[ $file == "$2" && -r $file ]]; then
        echo "note: the log of $1 is not readable from here: $file is on its own machine" && return
    else
        say_why_not "$1" "$file" && return
    fi
    if [[ $said ]]; then show "$1" <<<"$said"; fi
}

slurm_logs() {
    local config value node
    need_slurm
    check_pattern
    config=$(sr::ask scontrol show config 2>&1) || fail 3 "Slurm does not answer: ${config##*$'\n'}"
    setting SlurmctldLogFile
    if [[ -f $value && -r $value ]]; then lines_about "$value" "$about" | show slurmctld; else say_why_not slurmctld "$value"; fi
    setting SlurmdLogFile
    for node; do node_log "$node" "$value"; done
}
