# shellcheck shell=bash disable=SC2034,SC2154
# ---- The generated model and data, for a recipe on CPUs that names none.

example::locate() {
    sr_example=$sr_run_dir/example
    : "${sr_model:=$sr_example/model}" "${sr_dataset:=$sr_example/data}"
}
