# shellcheck shell=bash
# ---- The generated model and data, for a recipe on CPUs that names none.

sr_example='' # their folder

framework::locate() {
    sr_example=$sr_run_dir/example
    : "${sr_model:=$sr_example/model}" "${sr_dataset:=$sr_example/data}"
}
