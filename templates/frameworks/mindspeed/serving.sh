# shellcheck shell=bash
# ---- MindSpeed-LLM's evaluation and inference.

sr_weights='' # the folder for converted weights that only this stage uses

mindspeed::begin_scratch_weights() {
    sr_weights=$sr_run_dir/cache/weights
    rm -rf -- "$sr_weights"
    mkdir -p -- "$sr_weights" || sr::die "cannot make $sr_weights"
    sr::at_exit mindspeed::remove_scratch_weights
}

mindspeed::remove_scratch_weights() { rm -rf -- "$sr_weights"; }

# mindspeed::evaluate [TASK DATA]... -- FLAG...
mindspeed::evaluate() {
    local tasks=() index
    while [[ $1 != -- ]]; do tasks+=("$1") && shift; done
    shift
    for ((index = 0; index < ${#tasks[@]}; index += 2)); do
        echo "slurmrun: evaluating ${tasks[index]-}"
        torchrun::start evaluation.py --task "${tasks[index]-}" --task-data-path "${tasks[index + 1]-}" "$@" || return
    done
}

# Each task prints "acc = RIGHT/ALL" or "acc = {FRACTION}" at its end, or a table whose last row is the total.
mindspeed::read_scores() {
    awk '
        /^slurmrun: evaluating / { tasks[++count] = $3 }
        match($0, /acc = [0-9.]+\/[0-9]+/) {
            split(substr($0, RSTART + 6, RLENGTH - 6), part, "/")
            if (part[2] > 0) score[count] = part[1] / part[2]
        }
        match($0, /acc = [{][0-9]/) { score[count] = substr($0, RSTART + 7) + 0 }
        match($0, /Human Eval accuracy = [0-9]/) { score[count] = substr($0, RSTART + 22) + 0 }
        NF > 2 && $(NF - 2) == "total" && $NF ~ /^[0-9][0-9.e+-]*$/ && !(count in score) { score[count] = $NF }
        END {
            for (i = 1; i <= count; i++) {
                if (!(i in score)) exit 1
                printf "%s\t%.6g\n", tasks[i], score[i]
            }
        }'
}
