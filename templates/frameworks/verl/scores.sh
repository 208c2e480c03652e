# shellcheck shell=bash
# ---- verl's validation scores.

# From "step:0 - val-core/NAME:0.5 - ...", where NumPy 2 writes np.float64(0.5).
verl::read_scores() {
    awk -F ' - ' '/step:[0-9]+ - / {
        for (i = 2; i <= NF; i++) {
            if ($i !~ /^val-core\// || !match($i, /:[^:]*$/)) continue
            name = substr($i, 10, RSTART - 10)
            value = substr($i, RSTART + 1)
            sub(/^np\.[a-z0-9]+\(/, "", value)
            if (value ~ /^-?[0-9]/ && !seen[name]++) printf "%s\t%.6g\n", name, value + 0
        }
    }'
}
