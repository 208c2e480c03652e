# shellcheck shell=bash disable=SC2034,SC2154
# ---- MindSpeed-LLM's tokenized data.

# A download from the hub has its files under data/, beside a README that the reader would trip over.
mindspeed::find_raw_data() {
    sr::need_path "$sr_dataset" dataset
    sr_raw_data=$sr_dataset
    if [[ -d $sr_dataset/data ]]; then sr_raw_data=$sr_dataset/data; fi
}

mindspeed::check_data() {
    local file
    for file in "$sr_shared_data"/data_packed_{input_ids,attention_mask,labels}_document.{bin,idx}; do
        [[ -s $file ]] || sr::die "preprocess_data.py ended well, but wrote nothing to $file"
    done
    rm -rf -- "$sr_shared_data/scratch"
}
