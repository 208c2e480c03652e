# shellcheck shell=bash
# ---- Finds the first real cause of a failure in an attempt's logs. `slurmrun why` runs this on the login node too.

sr_cause_rank='' # the rank whose log shows the cause, or -

# diagnose::search FOLDER STAGE FIRST_RANK BYTES: prints "RANK CAUSE CLASS LINE" for each signature in the last BYTES of
# each log, the most likely cause first. An error does not count if training continued for two more steps after it. Long
# lines are folded, because grep and awk cannot handle them. A launcher such as Ray sends the output of all nodes to the
# first node's log, so a line counts for the node whose address is printed with it.
diagnose::search() {
    local -r folder=$1 stage=$2 first=$3 bytes=$4
    local -x LC_ALL=C sr_table sr_step='step[:= ]+[0-9]+|iteration +[0-9]+/'
    local -x sr_survey
    sr_table=$(failures::table)
    sr_survey=$(cut -d ' ' -f 2,4 -- "$folder/../../state/${folder##*/}/survey" 2>/dev/null | head -c 100000)
    (cd -- "$folder" && tail -v -c "$bytes" -- "$stage".*.log slurmrun.log 2>/dev/null) |
        tr '\r\0' '\n ' | fold -b -w 65536 |
        grep -aE -e '^==> .* <==$' -e "$sr_step" -e '[a-z]::.*[(]pid=' -e "$(cut -f 3 <<<"$sr_table")" | awk -v first="$first" '
        function flush(row) {
            for (row in text) if (steps - seen[row] < 2)
                print strength[class[row]], (origin[row] != first), order[row], origin[row], cause[row], class[row], text[row]
            split("", text); steps = 0; step = raiser = ""
        }
        function named(pattern, address) {
            if (!match($0, pattern "[0-9.]+")) return ""
            address = substr($0, RSTART, RLENGTH); sub(/.*[= ]/, "", address)
            return address in rank_at ? rank_at[address] : ""
        }
        # A traceback names the remote task, as in "NAME::task() (pid=1, ip=...)", some lines before its error.
        function source(found) {
            if ((found = named("(Worker IP address: |pid=[0-9]+, ip=)")) != "") return found
            return raiser == "" || /pid=[0-9]+[)]/ ? rank : raiser
        }
        BEGIN {
            for (i = split("hardware user transient scheduler link echo", names); i > 0; i--) strength[names[i]] = i
            for (i = split(ENVIRON["sr_survey"], lines, "\n"); i > 0; i--) { split(lines[i], part, " "); rank_at[part[2]] = part[1] }
            rows = split(ENVIRON["sr_table"], lines, "\n")
            for (i = 1; i <= rows; i++) { split(lines[i], part, "\t"); cause[i] = part[1]; class[i] = part[2]; pattern[i] = part[3]; any = any (i > 1 ? "|" : "") part[3] }
        }
        /^==> [^ ]*\.log <==$/ { flush(); rank = split($2, part, ".") > 2 ? part[2] : "-"; next }
        rank == "-" && /^slurmrun / { next }
        match($0, ENVIRON["sr_step"]) && substr($0, RSTART, RLENGTH) != step { step = substr($0, RSTART, RLENGTH); steps++; raiser = "" }
        /[a-z]::.*[(]pid=/ { raiser = named("[a-z]::.*[(]pid=[0-9]+, ip=") }
        $0 ~ any {
            for (i = 1; i <= rows; i++) if (match($0, pattern[i])) {
                if (class[i] == "user" && substr($0, 1, RSTART) ~ /Warning: |WARNING|[Ww]arning\]?: |INFO /) break
                if (!(i in text) || steps - seen[i] >= 2) {
                    text[i] = substr($0, RSTART > 300 ? RSTART - 100 : 1, 500); seen[i] = steps; order[i] = NR
                    origin[i] = source()
                }
                break
            }
        }
        END { flush() }' | sort -n -k 1,1 -k 2,2 -k 3,3 | cut -d ' ' -f 4-
}

# diagnose::judge FOLDER STAGE FIRST_RANK STATUS BYTES, where the rank is that of the first node to fail and the
# status may be "hang". Sets sr_cause, sr_category, sr_cause_rank and sr_evidence.
diagnose::judge() {
    local rank cause class line
    LC_ALL=C read -r rank cause class line < <(diagnose::search "$1" "$2" "$3" "$5")
    sr_cause=unknown sr_category=unknown sr_cause_rank=$3 sr_evidence=''
    if [[ $class == hardware || $class == user ]]; then
        :
    elif [[ $4 == hang ]]; then
        sr_cause=hang sr_category=transient
        return
    elif [[ $class == transient || $class == scheduler ]]; then
        :
    elif (($4 == 126 || $4 == 127)); then
        sr_cause='missing-command' sr_category=user
        return
    elif (($4 > 128 && $4 <= 192 && ($4 != 134 || ${#class} == 0))); then # SIGABRT after a timeout means that another rank failed first.
        sr_cause=killed sr_category=transient
        return
    elif [[ -z $class || $rank != "$3" && $3 != - ]]; then
        return
    elif [[ $class == link ]]; then
        class=hardware
    else
        class=transient
    fi
    sr_cause=$cause sr_category=$class sr_evidence=$line
    if [[ $rank != - ]]; then sr_cause_rank=$rank; fi
}
