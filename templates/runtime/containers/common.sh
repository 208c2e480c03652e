# shellcheck shell=bash disable=SC2034,SC2154
# ---- Containers: the image, fetched once, and what is mounted in it.

container::find_image() {
    local name
    if [[ $sr_image == /* ]]; then
        sr_image_file=$sr_image
        [[ -e $sr_image ]] || batch::fail "the image is missing: there is no $sr_image"
        return
    fi
    name=${sr_image##*/}
    name=${name//[^A-Za-z0-9._-]/-}
    name=${name:0:100}-$(uname -m)-$(sha256sum <<<"$sr_image" | cut -c 1-12).$(container::suffix)
    sr_image_file=$sr_workdir/cache/images/$name
    lock::make_once "$sr_image_file" "$name" container::import_once
}

# On a compute node, so that the image has its architecture.
container::import_once() {
    local -r draft=${sr_image_file%/*}/draft-$SLURM_JOB_ID-${sr_image_file##*/}
    sr::log "importing $sr_image into $sr_image_file"
    mkdir -p -- "${draft%/*}" && rm -f -- "$draft"
    if sr::run container::import_with_setup "${sr_image#docker://}" "$draft" && [[ -s $draft ]]; then
        mv -- "$draft" "$sr_image_file"
    else
        rm -f -- "$draft"
        batch::fail "cannot import the image $sr_image"
    fi
}

container::import_with_setup() {
    job::host_setup
    container::import "$@"
}

# Enroot 3 takes REGISTRY/NAME for a name on Docker Hub, and the part before @ for a user.
container::enroot_reference() {
    local name=$1
    if [[ $name =~ ^(.*/)?([^/:@]+)(:[^/@]+)?@(sha256:.*)$ ]]; then
        name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}:${BASH_REMATCH[4]}
    fi
    name=${name#docker.io/}
    if [[ $name != *'#'* && $name == */* && (${name%%/*} == *[.:]* || $name == localhost/*) ]]; then
        name=${name%%/*}'#'${name#*/}
    fi
    echo "$name"
}

# Mounts a path at the same place, if it exists and the recipe has not put it, or something else, there.
container::add_mount() {
    local mount source destination mode
    [[ -e $1 ]] || return 0
    for mount in "${sr_mounts[@]}"; do
        IFS=: read -r source destination mode <<<"$mount"
        if [[ $destination == "$1" ]]; then return; fi
        if [[ $source == "$destination" && $1 == "$source"/* && ($mode == rw || $2 == input) ]]; then
            [[ $sr_tmp && $source == /tmp ]] || return 0
        fi
    done
    sr_mounts+=("$1:$1:${2/input/rw}")
}

# Leaves SOURCE:DESTINATION:MODE in sr_mounts, parents first.
container::plan_mounts() {
    local path
    sr_tmp=''
    if [[ $sr_private_tmp && " ${sr_mounts[*]}" != *:/tmp:* ]]; then sr_tmp=$1; fi
    for path in "$sr_workdir" "$sr_run_dir" "$sr_output" "$sr_code"; do container::add_mount "$path" rw; done
    # The files of a snapshot in Hugging Face's cache are links into the folder two levels up.
    for path in "${sr_model%/snapshots/*}" "${sr_dataset%/snapshots/*}"; do
        if [[ $path == "$sr_workdir"/* && $(realpath -m -- "$path") != "$(realpath -- "$sr_workdir")"/* ]]; then
            path=$(realpath -m -- "$path")
        fi
        container::add_mount "$path" input
    done
    sr::hook accelerator::container_settings
    if [[ $sr_tmp ]]; then sr_mounts+=("$sr_tmp:/tmp:rw"); fi
    mapfile -t sr_mounts < <(printf '%s\n' "${sr_mounts[@]}" | LC_ALL=C sort -s -t : -k 2,2)
}

container::scratch() { echo "/tmp/slurmrun-$UID-$SLURM_JOB_ID-$sr_port${1:+-$1}"; }

# A /tmp of the job's own, with mount points for whatever else is mounted under it.
container::make_tmp() {
    local mount source destination
    [[ $sr_tmp ]] || return 0
    mkdir -m 700 -- "$sr_tmp" 2>/dev/null || [[ -O $sr_tmp ]] || sr::die "cannot make $sr_tmp"
    for mount in "${sr_mounts[@]}"; do
        IFS=: read -r source destination _ <<<"$mount"
        if [[ $destination == /tmp/* && -d $source ]]; then mkdir -p -- "$sr_tmp${destination#/tmp}"; fi
    done
}
