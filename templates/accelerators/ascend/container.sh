# shellcheck shell=bash
# ---- What a container needs for the NPUs.

# Only the driver is mounted, because all of /usr/local/Ascend would hide the image's CANN.
accelerator::container_settings() {
    local path
    for path in /usr/local/{Ascend/driver,Ascend/firmware,npu/driver,dcmi,bin/npu-smi,sbin/npu-smi} \
        /etc/{ascend_install.info,hccn.conf}; do
        container::add_mount "$path" ro
    done
}
