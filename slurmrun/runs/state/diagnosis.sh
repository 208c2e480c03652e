# shellcheck shell=bash disable=SC2154
# Searches an attempt's logs where they are. Prints the cause, its category, the rank and the evidence.

failures::table() { printf '%s\n' "$table"; }

why() {
    local -r folder=$runs/$id/logs/attempt-$attempt
    diagnose::judge "$folder" "$stage" "$first_rank" "$status" 1024G
    printf '%s\n' "$sr_cause" "$sr_category" "$sr_cause_rank"
    if [[ $sr_evidence ]]; then
        printf '%s\n' "$sr_evidence"
    elif [[ $sr_cause == hang ]]; then
        grep -hE '^process [0-9]+ on [^ ]+, [TtD] ' "$folder"/hang.*.txt 2>/dev/null | head -n 5
    else
        last_lines "$folder/$stage.${sr_cause_rank/-/0}.log"
    fi
    # The user's own line, where another error outranks it.
    if [[ $sr_evidence && $sr_evidence != *'setup line ended'* ]]; then
        tail -n 20 -- "$folder/$stage.${sr_cause_rank/-/0}.log" 2>/dev/null | grep -am 1 '^slurmrun .*setup line ended' | cut -c 1-500
    fi
    return 0
}

# torchrun ends a log with pages of its own, after the lines that matter.
last_lines() {
    tail -c 300000 -- "$1" 2>/dev/null | tr '\r' '\n' |
        sed -E '/\] (failed \(exitcode|Sending process [0-9]+ closing signal)/,$d; /^\s*$/d' | tail -n 20 | cut -c 1-500
}
