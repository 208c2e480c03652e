"""Credentials and the home folder are not uploaded by accident."""

import pytest

from slurmrun import InputError
from slurmrun.runs.launch.snapshot import take_snapshot


def test_credentials_are_not_uploaded_unless_they_are_named(tmp_path, caplog):
    secret = [".ssh/id_rsa", ".cache/huggingface/token", ".env.local", "app/.env", ".aws/credentials", ".netrc"]
    plain = [".env.example", ".env.test", "environment.py", "token", "ssh/config"]
    for name in secret + plain:
        (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "code" / name).touch()
    (tmp_path / "code/.slurmrunignore").write_text("!.env.test\n")
    assert {file.name for file in take_snapshot(tmp_path / "code").files} == {*plain, ".slurmrunignore"}
    assert all(name in caplog.text for name in (".ssh/", ".env.local", "huggingface/token"))


def test_the_home_folder_is_refused_as_code(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="home folder"):
        take_snapshot(tmp_path)
