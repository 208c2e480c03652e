"""What a job wrote is not deleted or mixed up, and secrets do not leak."""

import os
from pathlib import Path

import pytest
from support import nfs
from support.lab import fill

SAVE = (
    'save() { mkdir -p "$1"; head -c "${2:-100000}" /dev/zero > "$1/weights"; }; mkdir -p checkpoints; cd checkpoints'
)


@pytest.fixture
def code(lab):
    (lab.folder / "code").mkdir()
    (lab.folder / "code/train.py").write_text("pass\n")
    return lab.folder / "code"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("folder", [".", "$SLURMRUN_RUN_DIR"])
def test_files_written_outside_the_output_are_fetched_and_need_confirmation_to_remove(lab, code, folder):
    run = lab.run(f"cd {folder}; mkdir checkpoints; echo trained > checkpoints/model.pt", code="code")
    lab.cli("fetch", run["id"], "got")
    name = "code/checkpoints/model.pt" if folder == "." else "checkpoints/model.pt"
    assert (lab.folder / "got" / name).read_text() == "trained\n" and not (lab.folder / "got/code/train.py").exists()
    assert "has output" in lab.cli("rm", run["id"], status=2).stderr and Path(run["dir"], name).exists()


def test_a_run_that_left_only_pythons_cache_is_removed_without_a_question(lab, code):
    run = lab.run("mkdir __pycache__; touch __pycache__/train.pyc", code="code")
    lab.cli("rm", run["id"])
    assert not Path(run["dir"]).exists()


@pytest.mark.parametrize("way", ["run", "path", "link", "command"])
def test_a_run_that_a_live_run_uses_is_not_removed(lab, way):
    used = lab.run("mkdir model; echo {} > model/config.json", "--id", "base")
    unused = lab.run("true", "--id", "bas")
    model = Path(used["output"], "model")
    (lab.shared / "best").symlink_to(model)
    given = {"run": "run:base", "path": str(model), "link": str(lab.shared / "best"), "command": None}[way]
    user = lab.launch("true" if given else f"ls {model}", model=given, sbatch={"hold": True})
    assert user["id"] in lab.cli("rm", "--yes", "base", status=2).stderr and model.exists()
    lab.cli("rm", unused["id"])
    lab.cli("cancel", user["id"])
    lab.cli("rm", "--yes", "base")


def test_a_refused_launch_does_not_remove_an_earlier_run_with_its_id(lab):
    run = lab.run("echo trained > model", "--id", "mine")
    Path(run["dir"], "state/submission.1").write_text('{"t": 1}\n')  # from a resume that was killed
    lab.wrap("sbatch", "echo 'sbatch: error: invalid account' >&2; exit 1")
    lab.cli("launch", "--recipe", lab.recipe("true"), "--id", "mine", status=4)
    assert Path(run["output"], "model").read_text() == "trained\n"


def left_after(lab, *attempts, keep=2, **keys):
    """The checkpoints that stay when each attempt but the last ends in a crash."""
    cases = "".join(f"{number}) {text}; exit {int(text != attempts[-1])} ;; " for number, text in enumerate(attempts))
    command = f"{SAVE}; case $SLURMRUN_ATTEMPT in {cases}esac"
    run = lab.run(command, checkpoints={"keep": keep}, restart={"when": ["crash"]}, **keys)
    return set(os.listdir(Path(run["output"], "checkpoints"))) - {"latest.txt"}


def test_a_checkpoint_interrupted_by_a_crash_does_not_count(lab):
    first = "save step_5; save step_10; echo 10 > latest.txt; save step_15"
    assert left_after(lab, first, "save step_20; echo 20 > latest.txt") == {"step_10", "step_15", "step_20"}


def test_a_checkpoint_with_short_or_missing_files_does_not_count(lab):
    command = "save step_5; save step_10; mkdir step_12; save step_15 90000; save step_20; echo 20 > latest.txt"
    assert left_after(lab, command) == {"step_10", "step_12", "step_15", "step_20"}


@pytest.mark.parametrize(("size", "resumed"), [(500, 10), (100000, 20)])
def test_an_empty_tracker_file_loses_no_complete_checkpoint(lab, size, resumed):
    first = f"save step_10; save step_20 {size}; : > latest.txt"
    assert left_after(lab, first, f"cp latest.txt {lab.shared}", keep=1) == {"step_10", "step_20"}
    assert (lab.shared / "latest.txt").read_text() == str(resumed)


def test_only_the_trainers_own_series_is_pruned(lab):
    others = {"2024", "_7", "ckpt3", "epoch_1", "epoch_2", "epoch_2999", "epoch_3000"}
    command = f"for each in step_{{1,2,3}}000 {' '.join(others)}; do save $each; done; printf '3000\\r\\n' > latest.txt"
    assert left_after(lab, command) == {"step_2000", "step_3000", *others}


def test_checkpoints_that_were_there_before_the_run_are_not_pruned(lab):
    (lab.shared / "out/checkpoints/step_1").mkdir(parents=True)
    command = "save step_2; save step_3; echo 3 > latest.txt"
    assert left_after(lab, command, keep=1, output=str(lab.shared / "out")) == {"step_1", "step_3"}


def test_freeing_a_large_copy_of_the_code_keeps_the_jobs_changes(lab, code):
    fill(code)
    (code / "d3/inner").mkdir()
    (code / "d3/inner/file").write_text("from the snapshot")
    (lab.shared / "outside/inner").mkdir(parents=True)
    first = (
        'ln -s "$PWD/d0/f0" "$SLURMRUN_OUTPUT_DIR/config"; ln -s d1 data; rm d2/f2; '
        f"rm -r d3; ln -s {lab.shared}/outside d3; "
        "cp -p train.py old; echo fail > train.py; touch -r old train.py; rm old; exit 1"
    )
    run = lab.run(
        f"[ $SLURMRUN_ATTEMPT = 1 ] || {{ {first}; }}; cat train.py; ls d2/f2 d4/f4 2>&-; :",
        code="code",
        state="failed",
    )
    copy = Path(run["dir"], "code")
    assert Path(run["output"], "config").read_bytes() == (code / "d0/f0").read_bytes()
    assert files_in(copy / "data/") == files_in(code / "d1") and not (copy / "d4").exists()
    assert (lab.shared / "outside/inner").is_dir()
    assert lab.logs(lab.json("resume", run["id"], "--wait")).split() == ["fail", "d4/f4"]
    assert not files_in(lab.shared / "outside")


def test_fetch_refuses_a_folder_with_other_files_and_does_not_mix_two_exports(lab):
    run = lab.run("rm -rf model; mkdir model; touch model/model-$SLURMRUN_ATTEMPT.safetensors")
    other = lab.run("true")
    assert "holds other files" in lab.cli("fetch", run["id"], ".", status=2).stderr
    lab.cli("fetch", run["id"], "got")
    assert f"holds the run {run['id']}" in lab.cli("fetch", other["id"], "got", status=2).stderr
    lab.cli("resume", run["id"], "--wait")
    lab.cli("fetch", run["id"], "got")
    assert files_in(lab.folder / "got/output/model") == {"model-1.safetensors", "model-0.safetensors.earlier"}


def test_secrets_are_refused_on_storage_that_ignores_file_modes(lab):
    (lab.shared / "disk").mkdir()
    with nfs.view(lab.shared / "disk", lab.shared / "view", "--fixed-modes") as view:
        lab.configure(workdir=str(view))
        recipe = lab.recipe("true", secrets=["TOKEN"])
        assert "ignores file modes" in lab.cli("launch", "--recipe", recipe, env={"TOKEN": "t0k"}, status=2).stderr
        assert not files_in(lab.shared / "disk")
        lab.run("true")


def test_another_users_job_name_is_escaped_and_truncated(lab):
    for name in ("gpj.\u202eexe 训练", "x" * 1000):
        lab.slurm("sbatch", "--hold", "--output=/dev/null", f"--job-name={name}", "--wrap=true")
    shown = lab.cli("queue").stdout
    assert r"gpj.\u202eexe 训练" in shown and max(map(len, shown.splitlines())) < 200
