# shellcheck shell=bash
# ---- MindSpeed-LLM's tokenized data.

sr_raw_data='' # the files that preprocess_data.py reads

# A download from the hub has its files under data/, next to a README that preprocess_data.py cannot read.
mindspeed::find_raw_data() {
    sr::need_path "$sr_dataset" dataset
    sr_raw_data=$sr_dataset
    if [[ -d $sr_dataset/data ]]; then sr_raw_data=$sr_dataset/data; fi
}

mindspeed::check_data() {
    local file
    for file in "$sr_shared_data"/data_packed_{input_ids,attention_mask,labels}_document.{bin,idx}; do
        [[ -s $file ]] || sr::die "preprocess_data.py ended with status 0, but wrote nothing to $file"
    done
    rm -rf -- "$sr_shared_data/scratch"
}
