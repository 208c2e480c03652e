"""Tab completion offers the runs that exist on the cluster."""

import shutil

from support.completion import tab

from slurmrun import home


def test_launch_status_and_rm_update_the_suggestions_and_work_without_the_cache(lab, tmp_path):
    def offered():
        return tab(tmp_path, "why *", SLURMRUN_CLUSTER=str(lab.path))[0].split()[2:]

    runs = [lab.launch("true", "--id", name) for name in ("one", "two")]
    assert offered() == ["two", "one"]
    shutil.rmtree(home.cache_dir())
    assert offered() == []
    lab.cli("status")
    assert offered() == ["two", "one"]
    lab.cli("wait", "one", "two")
    lab.cli("rm", "two")
    assert offered() == ["one"]

    [cache] = (home.cache_dir() / "runs").iterdir()
    cache.write_bytes(b"\xff\0 *\ngone\n")
    assert offered() == ["gone"]
    lab.cli("status", "--all")
    assert offered() == ["one"]

    shutil.rmtree(home.cache_dir())
    home.cache_dir().touch()  # Not even root can write under a file.
    assert lab.status(runs[0])["state"] == "succeeded"
    assert offered() == []
