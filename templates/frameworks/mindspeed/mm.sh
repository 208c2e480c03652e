# shellcheck shell=bash
# ---- MindSpeed-MM.

# The official image only clones the repository.
mindspeed::need_installed_mm() {
    local name missing=''
    command -v mm-convert >/dev/null || missing+=' mm-convert'
    for name in mindspeed megatron; do
        python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$name" || missing+=" $name"
    done
    [[ -z $missing ]] || sr::die "MindSpeed-MM is not installed; these are missing:$missing." \
        "Build an image in which 'bash scripts/install.sh --megatron' has run in $PWD, and set images.mindspeed-mm to it"
}
