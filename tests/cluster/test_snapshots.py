"""The code of a run: which files are uploaded, what runs share, and that no run can change another's."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from support import needs
from support.lab import executable, fill

MB = 1 << 20


@pytest.fixture
def code(lab):
    folder = lab.folder / "code"
    folder.mkdir()
    return folder


def contents(folder):
    """Each file's bytes and whether it can be run; each link's target."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


def disk_use(lab):
    return int(lab.slurm("du", "-sk", lab.workdir).split()[0]) << 10


def hold(lab, command="true", *options, **keys):
    return lab.launch(command, *options, code="code", sbatch={"hold": True}, **keys)


def release(lab, run):
    lab.slurm("scontrol", "release", run["job_id"])
    return run


def git(folder, *arguments):
    settings = ["user.name=t", "user.email=t@example.org", "protocol.file.allow=always"]
    argv = [needs.program("git"), "-C", folder, *(word for each in settings for word in ("-c", each)), *arguments]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def test_a_second_launch_sends_and_stores_only_what_changed(lab, code):
    fill(code)
    lab.run("true", code="code")
    before = disk_use(lab)
    (code / "d0/f0").write_text("changed\n")
    with lab.relayed() as relay:
        run = lab.run("cat d0/f0; cat d*/f* | wc -c", code="code")
    assert lab.logs(run).split() == ["changed", str(159 * 50_000 + 8)]
    assert before < 9 * MB and relay.bytes_up < MB / 5 and disk_use(lab) - before < MB / 2


def test_unchanged_code_is_not_stored_again(lab, code):
    fill(code, 8)
    first = hold(lab)
    os.utime(code / "d0/f0", (1, 1))
    assert Path(hold(lab)["dir"], "snapshot").resolve() == Path(first["dir"], "snapshot").resolve()


def test_each_snapshot_is_the_tree_of_its_launch_through_random_edits(lab, code):
    lab.on_login_node()
    dice = random.Random(7)
    names = ["a", "b c", "中文", "-rf", "new\nline", "a*", "back\\slash", os.fsdecode(b"\xff")]
    expected = {}
    for _ in range(10):
        for name in dice.sample(names, 3):
            path, edit = code / name, dice.choice(["write", "write", "delete", "link", "folder", "mode"])
            if edit == "mode" and path.is_file():
                path.chmod(path.stat().st_mode ^ 0o100)
                continue
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            if edit == "link":
                path.symlink_to(f"nowhere-{dice.randrange(2)}")
            elif edit != "delete":
                if edit == "folder":
                    path.mkdir()
                    path /= name
                path.write_text(str(dice.randrange(3)))
                os.utime(path, (1e9, 1e9))  # Neither the size nor the time tells that it changed.
        expected[hold(lab)["dir"]] = contents(code)
    assert {run: contents(f"{run}/snapshot/") for run in expected} == expected


def test_a_job_that_writes_to_its_code_changes_no_other_runs(lab, code):
    fill(code)
    (code / "config").write_text("as launched\n")
    queued = hold(lab, "cat config; ls d1/f1")
    running = lab.launch(f"echo up; until [ -e {lab.shared}/go ]; do sleep 0.1; done; cat config", code="code")
    lab.await_log(running, "up")
    vandal = lab.run("chmod -R 777 . && echo mine >> config && rm -r d1 && cat config", code="code")
    lab.cli("rm", vandal["id"], "--yes")
    (code / "config").write_text("edited\n")
    assert lab.logs(lab.run("cat config", code="code")) == "edited\n"
    (lab.shared / "go").touch()
    assert lab.logs(lab.wait(running)) == "up\nas launched\n"
    assert lab.logs(lab.wait(release(lab, queued))) == "as launched\nd1/f1\n"


def test_a_large_copy_is_freed_at_the_end_and_restored_on_resume(lab, code):
    fill(code)
    (code / "notes").write_text("0\n")
    (code / "link").symlink_to("d0/f0")
    first = "echo 1 >> notes; mkdir -p made empty; echo kept > made/file; chmod +x d2/f2; exit 1"
    second = "cat notes made/file; cat d*/f* link | wc -c; test -x d2/f2 -a -d empty"
    run = lab.run(f"if [ $SLURMRUN_ATTEMPT = 0 ]; then {first}; fi; {second}", code="code", state="failed")
    assert set(contents(f"{run['dir']}/code")) == {"notes", "made/file", "d2/f2", "link"}
    assert contents(f"{run['dir']}/snapshot/") == contents(code)
    assert lab.logs(lab.json("resume", run["id"], "--wait")).split() == ["0", "1", "kept", str(161 * 50_000)]


@pytest.mark.parametrize(
    "damage",
    [
        "rm code/d1/f1",
        "chmod u+w code/d1/f1; echo x > code/d1/f1",
        "touch code/extra",
        "echo '[1' > manifest",
        "rm -r code",
        "rm -r users",
    ],
)
def test_a_damaged_snapshot_is_not_reused(lab, code, damage):
    fill(code, 8)
    lab.slurm("bash", "-ec", damage, cwd=Path(hold(lab)["dir"], "snapshot").resolve().parent)
    assert contents(f"{hold(lab)['dir']}/snapshot/") == contents(code)


def test_files_are_copied_where_they_cannot_be_linked(lab, code):
    fill(code, 8)
    hold(lab)
    lab.wrap("cp", f'[[ " $* " != *" --link "* ]] && exec {shutil.which("cp")} "$@"')
    (code / "new").touch()
    snapshot = Path(hold(lab)["dir"], "snapshot")
    assert contents(f"{snapshot}/") == contents(code) and (snapshot / "d0/f0").stat().st_nlink == 1


def test_a_snapshot_is_deleted_with_its_last_run(lab, code):
    fill(code, 8)
    one, two = (lab.run("true", code="code") for _ in range(2))
    (code / "new").touch()
    by_hand = lab.run("true", code="code")
    lab.cli("rm", one["id"])
    assert len(list(lab.workdir.glob("snapshots/*"))) == 2 and Path(two["dir"], "snapshot/d0/f0").exists()
    shutil.rmtree(by_hand["dir"])
    os.utime(next(lab.workdir.glob(f"snapshots/*/users/{by_hand['id']}")), (1e9, 1e9))
    lab.cli("rm", two["id"])
    assert not list(lab.workdir.glob("snapshots/*"))


def test_the_group_cannot_read_a_private_runs_snapshot(lab, code):
    (code / "file").touch()
    runs = [hold(lab, visibility=visibility) for visibility in ("private", "group")]
    assert [Path(run["dir"], "snapshot").resolve().parent.stat().st_mode & 0o777 for run in runs] == [0o700, 0o750]


def test_scripts_saved_on_windows_run_and_other_files_keep_their_bytes(lab, code):
    (code / "run.sh").write_bytes(b"\xef\xbb\xbfif true; then\r\n  echo one \\\r\n two\r\nfi\r\n./tool\r\n")
    executable(code / "tool", "").write_bytes(b"#!/bin/bash\r\necho three\r\n")
    untouched = {"data.csv": b"a\r\nb\r\n", "meant.sh": b"#!/bin/sh\nprintf 'a\r\n'\n", "blob.sh": b"#!\r\n\0\r\n"}
    for name, data in untouched.items():
        (code / name).write_bytes(data)
    (lab.folder / "job.yaml").write_bytes(
        b"framework: shell\r\ncode: code\r\ncommand: |\r\n  cd .\r\n  bash run.sh\r\n"
    )
    done = lab.cli("launch", "--recipe", "job.yaml", "--wait", "--json")
    run = json.loads(done.stdout)
    assert lab.logs(run) == "one two\nthree\n" and "run.sh and 1 more: saved for Windows" in done.stderr
    assert {name: Path(run["dir"], "code", name).read_bytes() for name in untouched} == untouched


def test_submodules_and_links_out_of_the_code_are_uploaded(lab, code):
    library = lab.folder / "library"
    executable(library / "tool", "echo from the submodule")
    (library / ".gitignore").write_text("*.log\n")
    commit_all(library)
    (lab.folder / "beside").write_text("from beside\n")
    (lab.shared / "there").write_text("from the cluster\n")
    (code / "relative").symlink_to("../beside")
    (code / "absolute").symlink_to(lab.shared / "there")
    (code / "folder").symlink_to("第三方 库")
    (code / "loop").symlink_to("loop")
    commit_all(code)
    git(code, "submodule", "add", "-q", str(library), "第三方 库")
    (code / "第三方 库/ignored.log").touch()
    run = lab.run("folder/tool; cat relative absolute; ls -A folder/", code="code")
    assert lab.logs(run) == "from the submodule\nfrom beside\nfrom the cluster\n.gitignore\ntool\n"


@pytest.mark.parametrize("with_git", [True, False])
def test_the_snapshot_is_the_working_tree_without_ignored_files(lab, code, with_git):
    files = {".gitignore": "*.log\nbuild/\n", ".env": "K=v", "sub/.env": "", "sub/.gitignore": "!keep.log\n"}
    files |= {"a.log": "", "sub/keep.log": "", "build/x": "", "sub/中 文.py": "old", "gone": ""}
    for name, text in files.items():
        (code / name).parent.mkdir(parents=True, exist_ok=True)
        (code / name).write_text(text)
    executable(code / "run.sh", "cat link")
    (code / "link").symlink_to("sub/中 文.py")
    commit = commit_all(code) if with_git else None
    (code / "gone").unlink()
    (code / "sub/中 文.py").write_text("edited")
    (code / "untracked").touch()
    run = lab.launch("./run.sh", code="code", sbatch={"hold": True})
    (code / "sub/中 文.py").write_text("edited after the launch")
    lab.slurm("scontrol", "release", run["job_id"])
    assert lab.logs(lab.wait(run)) == "edited\n"
    sent = {str(path.relative_to(f"{run['dir']}/code")) for path in Path(run["dir"], "code").rglob("*")}
    assert sent == {
        ".gitignore",
        "link",
        "run.sh",
        "sub",
        "sub/.gitignore",
        "sub/keep.log",
        "sub/中 文.py",
        "untracked",
    }
    assert json.loads(Path(run["dir"], "run.json").read_text())["commit"] == commit
