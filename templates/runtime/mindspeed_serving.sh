# shellcheck shell=bash disable=SC2034,SC2154
# ---- MindSpeed-LLM's evaluation and inference.

# A folder for weights that only this stage uses.
mindspeed::begin_scratch_weights() {
    sr_weights=$sr_run_dir/cache/weights
    rm -rf -- "$sr_weights"
    mkdir -p -- "$sr_weights" || sr::die "cannot make $sr_weights"
    trap 'rm -rf -- "$sr_weights"' EXIT
}

# mindspeed::read_scores TASK...: each has a line "TASK acc = RIGHT/ALL=FRACTION", or a table whose last row is the total.
mindspeed::read_scores() {
    awk -v names="$*" '
        match($0, /[A-Za-z0-9_]+ acc = [0-9]+\/[0-9]+= ?[0-9][0-9.e+-]*/) {
            count = split(substr($0, RSTART, RLENGTH), part, /[ =]+/)
            named[tolower(part[1])] = part[count]
        }
        NF > 2 && $(NF - 2) == "total" && $NF ~ /^[0-9][0-9.e+-]*$/ { totals[++tables] = $NF }
        END {
            count = split(names, tasks, " ")
            for (i = 1; i <= count; i++) {
                if (!(tasks[i] in named) && tables != count) exit 1
                printf "%s\t%.6g\n", tasks[i], tasks[i] in named ? named[tasks[i]] : totals[i]
            }
        }'
}
