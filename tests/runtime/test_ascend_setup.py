"""The script's set-up of CANN and the Ascend driver."""

import subprocess

from slurmrun.home import TEMPLATES


def test_a_driver_outside_canns_folder_is_put_on_the_library_path(tmp_path):
    def library_path():
        code = 'source "$0"; LD_LIBRARY_PATH=/cann; ascend::add_driver "$1"; echo "$LD_LIBRARY_PATH"'
        argv = ["bash", "-c", code, TEMPLATES / "accelerators/ascend/job.sh", tmp_path]
        return subprocess.run(argv, capture_output=True, text=True).stdout

    assert library_path() == "/cann\n"
    (tmp_path / "lib64").mkdir()
    assert library_path() == f"{tmp_path}/lib64/driver:{tmp_path}/lib64/common:/cann\n"
