# shellcheck shell=bash
# ---- Reads the table of `npu-smi info`, for the job and for `slurmrun nodes --health`.

# Prints these fields for each chip, with tabs between them: the word "chip", id, name, health, utilisation, used memory,
# total memory, temperature and power. Lines outside the table, such as errors, pass through.
# A chip has two rows. On an A3, its id is the second number of the second row. The columns differ between drivers, but
# the memory is always the last "used / total" of that row.
ascend::read_table() {
    awk -F '|' -v OFS='\t' '
        function number(text) { return text ~ /^[0-9.]+$/ ? text : "" }
        /dcmi (model initialized|module initialize) failed/ || !/^ *[|+]/ { print; next }
        /Process id/ { in_processes = 1 }
        in_processes { next }
        $3 ~ /^ *[A-Za-z]+ *$/ && split($2, word, " ") > 1 && word[1] ~ /^[0-9]+$/ {
            id = word[1]; name = $2; health = $3; split($4, first, " ")
            gsub(/^ *[0-9]+ +| +$/, "", name); gsub(/ /, "", health)
            next
        }
        id != "" && NF > 4 && $2 ~ /^ *[0-9]/ {
            if (split($2, word, " ") > 1) id = word[2]
            gsub("/", " ", $4); last = split($4, second, " ")
            print "chip", id, name, health, number(second[1]), number(second[last - 1]), number(second[last]),
                number(first[2]), number(first[1])
            id = ""
        }'
}
