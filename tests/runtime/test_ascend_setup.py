"""The script's set-up of CANN and the Ascend driver."""

from .sourced import output


def test_a_driver_outside_canns_folder_is_put_on_the_library_path(tmp_path):
    def library_path():
        code = 'LD_LIBRARY_PATH=/cann; ascend::add_driver "$1"; echo "$LD_LIBRARY_PATH"'
        return output(["accelerators/ascend/job"], code, tmp_path)

    assert library_path() == "/cann\n"
    (tmp_path / "lib64").mkdir()
    assert library_path() == f"{tmp_path}/lib64/driver:{tmp_path}/lib64/common:/cann\n"


def test_a_vendor_script_may_read_unset_variables(tmp_path):
    (tmp_path / "set_env.sh").write_text('export FOUND="$NOT_SET$#"\nset -e\n')
    code = 'ascend::source /no/such.sh "$1"; echo "$FOUND ${-//[^eu]/}"'
    assert output(["accelerators/ascend/job"], code, tmp_path / "set_env.sh") == "0 u\n"
