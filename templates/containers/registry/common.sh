# shellcheck shell=bash disable=SC2034,SC2154
# ---- An image from a registry, fetched once.

registry::find_image() {
    local name
    sr_image=${sr_image#docker://}
    name=${sr_image##*/}
    name=${name//[^A-Za-z0-9._-]/-}
    name=${name:0:100}-$(uname -m)-$(sha256sum <<<"$sr_image" | cut -c 1-12).$(registry::suffix)
    sr_image_file=$sr_workdir/cache/images/$name
    lock::make_once "$sr_image_file" "$name" registry::import_once
}

# On a compute node, so that the image has its architecture.
registry::import_once() {
    local -r sr_draft=${sr_image_file%/*}/draft-$SLURM_JOB_ID-${sr_image_file##*/}
    sr::log "importing $sr_image into $sr_image_file"
    mkdir -p -- "${sr_draft%/*}" && rm -f -- "$sr_draft"
    if sr::run sr::after_host_setup registry::import "$sr_image" "$sr_draft" && [[ -s $sr_draft ]]; then
        mv -- "$sr_draft" "$sr_image_file"
    else
        rm -f -- "$sr_draft"
        batch::fail "cannot import the image $sr_image"
    fi
}

# registry::pinned NAME SEPARATOR: not every runtime takes a tag beside a digest, so the tag goes.
registry::pinned() {
    if [[ $1 =~ ^(.*[/#])?([^/#:@]+)(:[^/#@]+)?@(sha256:.*)$ ]]; then
        echo "${BASH_REMATCH[1]}${BASH_REMATCH[2]}$2${BASH_REMATCH[4]}"
    else
        echo "$1"
    fi
}
