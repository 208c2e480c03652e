# shellcheck shell=bash disable=SC2034,SC2154
# ---- The lines of `setup` and `host_setup`.

sr::setup() {
    eval "$1" || sr::die "this setup line ended with status $?: $1"
    set +eu
}
