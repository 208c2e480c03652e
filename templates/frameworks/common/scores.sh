# shellcheck shell=bash
# ---- Scores: state/score.base and state/score.trained hold lines of NAME, a tab, and VALUE.

scores::forget() { ((sr_rank > 0)) || rm -f -- "$sr_state/score.$1"; }

scores::fail_without_model() {
    sr::die "stage $sr_stage needs a trained model, and $sr_output has none; --only evaluate-base scores the base model"
}

# Slurm writes the stage's log some time later, so the scores are read from a copy.
scores::capture() {
    "$@" 2>&1 | tee -- "$sr_logs/$sr_stage.txt"
    return "${PIPESTATUS[0]}"
}

# scores::record base|trained READER...
scores::record() {
    local lines
    ((sr_rank == 0)) || return 0
    lines=$(LC_ALL=C "${@:2}" <"$sr_logs/$sr_stage.txt") || lines=''
    [[ $lines ]] || sr::die "the evaluation ended with status 0 but printed no score; the reason is above"
    sr::publish "$sr_state/score.$1" <<<"$lines" || return
    if [[ -s $sr_state/score.base && -s $sr_state/score.trained ]]; then
        scores::side_by_side | awk -F '\t' '
            BEGIN { format = "%-48s %10s %10s %10s\n"; printf format, "score", "base", "trained", "change" }
            function shown(value) { return value == "null" ? "-" : sprintf("%.4f", value) }
            { printf format, $1, shown($2), shown($3), $2 $3 ~ /null/ ? "-" : sprintf("%+.4f", $3 - $2) }'
        scores::as_json | sr::publish "$sr_output/scores.json"
    else
        sr::log "the $1 model's scores: ${lines//[$'\t\n']/ }"
    fi
}

scores::side_by_side() {
    awk -F '\t' '
        !($1 in base) { order[++count] = $1; base[$1] = trained[$1] = "null" }
        { if (NR == FNR) base[$1] = $2; else trained[$1] = $2 }
        END { for (i = 1; i <= count; i++) print order[i] "\t" base[order[i]] "\t" trained[order[i]] }
    ' "$sr_state/score.base" "$sr_state/score.trained"
}

scores::as_json() {
    local name base trained before='{'
    while IFS=$'\t' read -r name base trained; do
        printf '%s\n  %s: {"base": %s, "trained": %s}' "$before" "$(sr::json "$name")" "$base" "$trained"
        before=,
    done < <(scores::side_by_side)
    printf '\n}\n'
}
