# shellcheck shell=bash disable=SC2154
# What a job has written outside output/: in its copy of the code, or elsewhere in the run directory.

# In a run directory. Each name is ended by NUL.
job_files() {
    local own='run\.json|job\.sbatch.*|snapshot|logs|output|state|cache|example' made=()
    if [[ -e state/code.fetched ]]; then made=(-cnewer state/code.fetched); fi
    find . -regextype posix-extended \( -regex "\./($own)" -o -name __pycache__ \) -prune -o -type f "${made[@]}" -printf '%P\0' |
        LC_ALL=C grep -zavxFf <(code::unchanged | sed 's/^\./code/')
}
