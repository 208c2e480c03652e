# shellcheck shell=bash
# ---- NVIDIA GPUs. Slurm sets CUDA_VISIBLE_DEVICES.

accelerator::kind() { echo GPU; }

accelerator::environment() {
    # Slurm sets AMD's variables too unless it knows the vendor, and verl aborts when it sees them.
    unset ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
    command -v nvidia-smi >/dev/null || sr::log "warning: $sr_node has no nvidia-smi"
}

# Prints "DEVICE TEXT" for each fault. If the tool is missing or does not answer, there is none.
accelerator::check() {
    command -v nvidia-smi >/dev/null || return 0
    timeout -k 1 30 nvidia-smi --query-gpu=index,ecc.errors.uncorrected.volatile.total --format=csv,noheader,nounits 2>&1 |
        awk -F ', ' -v ours=",${CUDA_VISIBLE_DEVICES-}," '
            /Unable to determine the device handle|fallen off the bus|GPU is lost|NVIDIA-SMI has failed|No devices were found/ { print "-", $0; next }
            ours ~ /^,[0-9,]+,$/ && !index(ours, "," $1 ",") { next }
            /requires reset/ { print "-", "GPU " $1 " requires a reset" }
            $2 ~ /^[1-9][0-9]*$/ { print "-", "GPU " $1 " has " $2 " uncorrected ECC errors" }'
}

# Prints INDEX,UTILISATION,USED,TOTAL,TEMPERATURE,POWER,ERRORS; for each of the job's devices. Only numbers are kept.
accelerator::sample() {
    local -r fields=index,uuid,name,utilization.gpu,memory.used,memory.total,temperature.gpu,power.draw
    timeout -k 1 8 nvidia-smi --query-gpu="$fields,ecc.errors.uncorrected.volatile.total" --format=csv,noheader,nounits |
        awk -F ', ' -v ours=",${CUDA_VISIBLE_DEVICES-}," '
            NF < 9 || $1 !~ /^[0-9]+$/ || (ours != ",," && !index(ours, "," $1 ",") && !index(ours, "," $2 ",")) { next }
            { printf "%s", $1; for (i = NF - 5; i <= NF; i++) printf ",%s", $i ~ /^[0-9.]+$/ ? $i : ""; printf ";" }'
}
