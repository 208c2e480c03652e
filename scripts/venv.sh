# shellcheck shell=bash
# The virtual environment for the demos and scripts/test. Source this file from the repository's root.
#   SLURMRUN_VENV  the environment's folder; default: .venv
#   PYTHON         the interpreter that creates it; default: python3

venv=${SLURMRUN_VENV:-.venv}
[[ $venv == /* ]] || venv=$PWD/$venv

say() { printf '\n== %s\n' "$*" >&2; }

run() {
    say "$*"
    "$@"
}

die() {
    echo "error: $*" >&2
    exit 1
}

# Create the environment if it does not exist, and put it on PATH.
venv::enter() {
    local origin
    [[ -x $venv/bin/python && -x $venv/bin/pip ]] || venv::make
    export PATH=$venv/bin:$PATH
    origin=$(pwd -P && cksum <pyproject.toml)
    if [[ $(cat -- "$venv/installed/origin" 2>/dev/null) != "$origin" ]]; then
        mkdir -p -- "$venv/installed"
        : >"$venv/installed/requests"
        echo "$origin" >"$venv/installed/origin"
    fi
}

# Run `pip install`, unless it already succeeded with the same arguments, checkout and pyproject.toml.
venv::install() {
    if grep -qxF -- "$*" "$venv/installed/requests"; then return; fi
    say "pip install $*"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" || return
    echo "$*" >>"$venv/installed/requests"
}

venv::make() {
    local -r python=${PYTHON:-python3}
    "$python" -c 'import sys, venv; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
        die "$python is not Python 3.10 or newer; install one, or set PYTHON to its path"
    say "creating $venv"
    if "$python" -c 'import ensurepip' 2>/dev/null; then
        "$python" -m venv "$venv"
    else
        "$python" -m venv --without-pip "$venv"
        venv::add_debians_pip || die "$python cannot make a virtual environment with pip; install python3-venv"
    fi
}

# Debian ships ensurepip in a separate package. Download its pip wheel instead, which does not need root.
venv::add_debians_pip() (
    command -v apt-get >/dev/null && scratch=$(mktemp -d) || exit
    trap 'rm -rf -- "$scratch"' EXIT
    cd -- "$scratch" && mkdir -p lists/partial || exit
    # The system's hooks would refresh or clean the system's own caches.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >apt.conf
    apt=(apt-get -qq -c apt.conf -o "Dir::State::lists=$scratch/lists" -o "Dir::Cache=$scratch" -o Acquire::Languages=none)
    # One broken third-party source fails the update, yet the package may still be found.
    "${apt[@]}" update
    "${apt[@]}" download python3-pip-whl && dpkg-deb --extract python3-pip-whl_*.deb . || exit
    wheels=(usr/share/python-wheels/pip-*.whl)
    "$venv/bin/python" "${wheels[0]}/pip" install --quiet --no-index "${wheels[0]}"
)
