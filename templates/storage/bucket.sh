# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# ---- obs:// and s3://, through rclone. Its settings and keys reach it by the environment alone.

# bucket::open URL: sets sr_remote, which is rclone's name for it. Only for a subshell.
bucket::open() {
    local name setting names
    storage::need rclone
    # At debug level, rclone prints its settings.
    unset "${!RCLONE_S3_@}" "${!RCLONE_CONFIG@}" "${!RCLONE_LOG@}" "${!RCLONE_DUMP@}" RCLONE_VERBOSE RCLONE_PROGRESS \
        RCLONE_DRY_RUN RCLONE_COPY_LINKS
    for name in provider:PROVIDER endpoint:ENDPOINT region:REGION path_style:FORCE_PATH_STYLE; do
        setting=sr_${1%%:*}_${name%:*}
        export "RCLONE_S3_${name#*:}=${!setting}"
    done
    # With env_auth, rclone would ask the cloud's metadata address for keys. Uploads must not create a bucket.
    export RCLONE_CONFIG=/dev/null RCLONE_S3_ENV_AUTH=false RCLONE_S3_NO_CHECK_BUCKET=true RCLONE_LOG_LEVEL=NOTICE \
        RCLONE_RETRIES=1 RCLONE_LOW_LEVEL_RETRIES=${RCLONE_LOW_LEVEL_RETRIES:-3} RCLONE_CONTIMEOUT=15s \
        RCLONE_TIMEOUT=${RCLONE_TIMEOUT:-2m} RCLONE_SKIP_LINKS=true RCLONE_PARTIAL_SUFFIX=.sr-partial
    setting=sr_${1%%:*}_keys
    read -ra names <<<"${!setting}"
    sr_remote=:s3:${1#*://} sr_credentials="no keys (export ${names[0]} and ${names[1]} before the launch)"
    set -- "${names[@]}"
    while (($#)) && [[ -z ${!1} ]]; do shift 3; done
    (($#)) || return 0
    [[ ${!2} ]] || sr::die "$1 is set, but $2 is not"
    export RCLONE_S3_ACCESS_KEY_ID=${!1} RCLONE_S3_SECRET_ACCESS_KEY=${!2}
    if [[ $3 != - ]]; then export RCLONE_S3_SESSION_TOKEN=${!3}; fi
    sr_credentials="the credentials in $1 and $2"
}

# Dies of what no other try would mend.
bucket::rclone() {
    local said
    { said=$(rclone "$@" 2>&1 >&3); } 3>&1 && return
    if [[ $said =~ InvalidAccessKeyId|SignatureDoesNotMatch|AccessDenied|ExpiredToken|InvalidToken|Forbidden|Unauthorized ]]; then
        sr::die "the store refused a request with $sr_credentials: ${BASH_REMATCH[0]}"
    elif [[ $said == *NoSuchBucket* || ($1 == ls* && $said == *'directory not found'*) ]]; then
        sr::die 'there is no such bucket'
    elif [[ $said =~ no\ space\ left\ on\ device|disk\ quota\ exceeded|x509:[^$'\n']*|unknown\ flag[^$'\n']* ]]; then
        sr::die "rclone says: ${BASH_REMATCH[0]}"
    fi
    tail -n 1 <<<"$said" | sed -E 's|^[0-9/]+ [0-9:]+ ([A-Z]+ ?: )?||' >&2
    return 1
}

# bucket::list KIND URL FILE: a first line that is `object` or `folder`, and then what tells versions apart.
bucket::list() {
    local files about=''
    bucket::open "$2"
    files=$(TZ=UTC bucket::rclone lsf --recursive --files-only --use-server-modtime --format psth "$sr_remote") || return
    [[ $files ]] || sr::die 'there is no such object, and nothing under that prefix'
    if [[ $files == "${2##*/};"* && $files != *$'\n'* ]]; then about=$(bucket::rclone lsjson --stat "$sr_remote") || return; fi
    {
        if [[ $about =~ \"IsDir\":\ *false ]]; then echo object; else echo folder; fi
        LC_ALL=C sort <<<"$files"
    } >"$3"
}

# bucket::fetch KIND URL LISTING FOLDER: files that are there already are not fetched again.
bucket::fetch() {
    bucket::open "$2"
    find "$4" -type f -name '*.sr-partial' -delete
    bucket::rclone copy "$sr_remote" "$4"
}
