# shellcheck shell=bash
# ---- Reads `amd-smi metric`, for the job and for `slurmrun nodes --health`.

# amd::read_gpus SECONDS: prints these fields for each GPU, with tabs between them: the word "gpu", index, uncorrected
# ECC errors, utilisation, used memory, total memory, temperature and power. A value that is not known is "-".
# Other lines, such as errors, pass through. The columns differ between versions, so they are found by name.
amd::read_gpus() {
    PATH=$PATH:/opt/rocm/bin timeout -k 1 "$1" amd-smi metric --usage --mem-usage --temperature --power --ecc --csv 2>&1 |
        awk -F , -v OFS='\t' '
            function value(name) { return (name in column) && $column[name] ~ /^[0-9.]+$/ ? $column[name] : "-" }
            { line = $0; sub(/\r$/, ""); gsub(/"[^"]*"/, "") }  # A list is in quotes, and has commas of its own.
            $1 == "gpu" { for (i = 1; i <= NF; i++) column[$i] = i; next }
            !("gpu" in column) || $1 !~ /^[0-9]+$/ { print line; next }
            { print "gpu", $1, value("total_uncorrectable_count"), value("gfx_activity"), value("used_vram"),
                value("total_vram"), value("hotspot"), value("socket_power") }'
}
