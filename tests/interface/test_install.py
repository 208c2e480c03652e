"""slurmrun as a user installs it: away from the checkout, from a wheel or a git URL."""

import os
import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from support import needs
from support.lab import output, slurmrun
from support.paths import REPOSITORY

OFFLINE = ("--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree, with its uncommitted changes."""
    needs.modules("hatchling", "pip")
    copy = tmp_path_factory.mktemp("source")
    for name in ("slurmrun", "recipes", "templates"):
        shutil.copytree(REPOSITORY / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, source)
    [built] = folder.glob("slurmrun-*-py3-none-any.whl")
    return built


@pytest.fixture
def git_url(source, tmp_path):
    repository = shutil.copytree(source, tmp_path / "repository")
    git = (needs.program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for arguments in (("init",), ("add", "."), ("commit", "--message", "Start")):
        output(*git, *arguments, cwd=repository, env={**os.environ, "GIT_CONFIG_GLOBAL": os.devnull})
    return f"git+{repository.as_uri()}"


def bare_environment(folder):
    """An environment with our dependencies but no slurmrun. Python ignores .pth files in a folder added this way."""
    venv.create(folder, symlinks=True)
    borrowed = folder / "borrowed"
    borrowed.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "slurmrun" not in entry.name:
            (borrowed / entry.name).symlink_to(entry)
    [site] = folder.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(f"{borrowed}\n")
    return folder / "bin"


def test_the_wheel_has_every_recipe_template_and_remote_script(source, wheel):
    files = [path.relative_to(source) for path in source.glob("*/**/*") if path.is_file()]
    wanted = {f"slurmrun/{path.as_posix().removeprefix('slurmrun/')}" for path in files}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted
    for name in ("recipes/qwen3-8b/verl-grpo.yaml", "templates/job.sbatch.j2", "runs/launch/submission.sh", "py.typed"):
        assert f"slurmrun/{name}" in wanted


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_an_installed_copy_renders_and_launches(origin, request, lab, tmp_path):
    programs = bare_environment(tmp_path / "venv")
    away = {"cwd": tmp_path, "env": {name: value for name, value in lab.env.items() if name != "PYTHONPATH"}}
    output(programs / "python", "-m", "pip", "install", *OFFLINE, request.getfixturevalue(origin), **away)
    templates = output(programs / "python", "-c", "from slurmrun import home; print(home.TEMPLATES)", **away)
    assert Path(templates).is_relative_to(tmp_path / "venv")

    render = ("render", "--recipe", "qwen3-8b")
    assert output(programs / "slurmrun", *render, **away) == slurmrun(*render, **away).stdout.strip()

    # The built-in demo brings its code from inside the package.
    look = ("--set", "framework=shell", "--set", "command=ls train.py", "--only", "train")
    run_id = output(programs / "slurmrun", "launch", "--wait", "--recipe", "qwen3-tiny", *look, **away)
    assert "train.py" in output(programs / "slurmrun", "logs", run_id, **away)
