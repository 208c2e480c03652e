"""The data programs of the SFT recipes."""

import json
import subprocess
import sys

import pytest
from support import needs
from support.paths import TESTS

from slurmrun.home import TEMPLATES


def program(name, *arguments):
    argv = [sys.executable, next(TEMPLATES.rglob(f"{name}.py")), *arguments]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"instruction": "a", "output": "b"}, {"instruction": "a", "output": ""}], "1 rows; 1 empty"),
        ([{"messages": [{"role": "user", "content": "a"}]}], "1 rows; 0 empty"),
        ([{"text": "a"}], "unknown columns ['text']"),
        ([], "no row with a question"),
    ],
)
def test_sft_data_is_converted_or_refused(tmp_path, rows, message):
    needs.modules("pyarrow")
    (tmp_path / "raw.json").write_text(json.dumps(rows))
    done = program("verl_sft_data", tmp_path / "raw.json", tmp_path)
    assert message in (done.stderr if done.returncode else done.stdout)
    assert (tmp_path / "train.parquet").exists() == (done.returncode == 0) == ("rows;" in message)


def test_an_image_dataset_without_conversations_is_refused(tmp_path):
    template = TESTS / "standins/MindSpeed-MM/examples/qwen2.5vl/data_32b.json"
    done = program("mindspeed_mm_data", template, tmp_path / "out", "/model", tmp_path, tmp_path / "cache")
    assert done.returncode == 1 and "train.json" in done.stderr
