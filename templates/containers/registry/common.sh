# shellcheck shell=bash
# ---- An image from a registry. It is imported once, and kept in the cache.
# @ports Outgoing requests to the image's registry.

registry::find_image() {
    local name
    sr_image=${sr_image#docker://}
    name=${sr_image##*/}
    name=${name//[^A-Za-z0-9._-]/-}
    name=${name:0:100}-$(uname -m)-$(sha256sum <<<"$sr_image" | cut -c 1-12).$(registry::suffix)
    sr_image_file=$sr_workdir/cache/images/$name
    lock::make_once "$sr_image_file" "$name" registry::import_once
}

# This runs on a compute node, so that the image matches that node's CPU architecture.
registry::import_once() {
    local -r sr_partial=${sr_image_file%/*}/partial-$sr_job_id-${sr_image_file##*/}
    sr::log "importing $sr_image into $sr_image_file"
    mkdir -p -- "${sr_partial%/*}" && rm -f -- "$sr_partial"
    if sr::run job::host_setup registry::import "$sr_image" "$sr_partial" && [[ -s $sr_partial ]]; then
        mv -- "$sr_partial" "$sr_image_file"
    else
        rm -f -- "$sr_partial"
        batch::fail "cannot import the image $sr_image"
    fi
}

# registry::pinned NAME SEPARATOR: removes the tag from a name that has a digest, because some runtimes refuse both.
registry::pinned() {
    if [[ $1 =~ ^(.*[/#])?([^/#:@]+)(:[^/#@]+)?@(sha256:.*)$ ]]; then
        echo "${BASH_REMATCH[1]}${BASH_REMATCH[2]}$2${BASH_REMATCH[4]}"
    else
        echo "$1"
    fi
}
