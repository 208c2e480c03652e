# shellcheck shell=bash
# ---- verl's own NVIDIA images have its dependencies but not verl, so one copy is kept in the cache.
# @writes WORKDIR/cache/verl-VERSION, if the image has no verl. pip then downloads it.

verl::install_if_missing() {
    local -r target=$sr_workdir/cache/verl-$1
    local -r partial=$target.$sr_job_id.$sr_rank
    if python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("verl"))'; then return; fi
    sr::log "the image has no verl, so verl $1 is taken from $target"
    if [[ ! -d $target ]]; then
        python3 -m pip install --quiet --no-deps --target "$partial" "verl==$1" ||
            sr::die "the image has no verl. From a login node: pip install --no-deps --target $target verl==$1"
        mv -T -- "$partial" "$target" 2>/dev/null || rm -rf -- "$partial"
    fi
    export PYTHONPATH=$target${PYTHONPATH:+:$PYTHONPATH}
}
