# shellcheck shell=bash
# Searches an attempt's logs on the cluster. Prints the cause of the failure, its category, the rank and the evidence.

declare id attempt stage
declare first_rank status # The rank that failed first or -, and its exit status or `hang`.
declare table             # The failure signatures.
declare summary_ere       # Matches the first line of the summary that a launcher prints after a failure.

failures::table() { printf '%s\n' "$table"; }

why() {
    local -r folder=$runs/$id/$path_logs/$path_attempt-$attempt
    diagnose::judge "$folder" "$stage" "$first_rank" "$status" 1024G
    local -r log=$folder/$stage.${sr_cause_rank/-/0}.log
    printf '%s\n' "$sr_cause" "$sr_category" "$sr_cause_rank"
    if [[ $sr_evidence ]]; then
        printf '%s\n' "$sr_evidence"
    elif [[ $sr_cause == hang ]]; then
        grep -hE '^process [0-9]+ on [^ ]+, [TtD] ' "$folder/$path_hang_report".*.txt 2>/dev/null | head -n 5
    else
        last_lines "$log"
    fi
    # If one of the user's setup lines failed, show it even when another error was chosen as the cause.
    if [[ $sr_evidence && $sr_evidence != *'setup line ended'* ]]; then
        tail -n 20 -- "$log" 2>/dev/null | grep -am 1 '^slurmrun .*setup line ended' | cut -c 1-500
    fi
    return 0
}

# A launcher such as torchrun prints a long summary after the lines that explain the failure. That is left out.
last_lines() {
    tail -c 300000 -- "$1" 2>/dev/null | tr '\r' '\n' |
        sed -E "/${summary_ere//\//\\/}/,\$d; /^\s*\$/d" | tail -n 20 | cut -c 1-500
}
