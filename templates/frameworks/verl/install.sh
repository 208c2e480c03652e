# shellcheck shell=bash disable=SC2034,SC2154
# ---- verl's own NVIDIA images have its dependencies but not verl, so one copy is kept in the cache.
verl::install_if_missing() {
    local -r target=$sr_workdir/cache/verl-$1
    local -r draft=$target.$SLURM_JOB_ID.$sr_rank
    if python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("verl"))'; then return; fi
    sr::log "the image has no verl, so verl $1 is taken from $target"
    if [[ ! -d $target ]]; then
        python3 -m pip install --quiet --no-deps --target "$draft" "verl==$1" ||
            sr::die "the image has no verl. From a login node: pip install --no-deps --target $target verl==$1"
        mv -T -- "$draft" "$target" 2>/dev/null || rm -rf -- "$draft"
    fi
    export PYTHONPATH=$target${PYTHONPATH:+:$PYTHONPATH}
}
