"""The data preparation program, run from standard input as a job runs it, and judged by verl's own reader."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs
from support.paths import REPOSITORY
from support.raw_datasets import GEOMETRY3K, GSM8K, png, write_geometry3k, write_gsm8k, write_parquet

PROGRAM = REPOSITORY / "templates/frameworks/verl/verl_data.py"
TRUTHS = ["12", "1200", "-3"]


@pytest.fixture
def raw(tmp_path):
    needs.modules("datasets", "PIL")
    folder = tmp_path / "raw [v1] 数据"
    folder.mkdir()
    return folder


def run(raw, out):
    home = raw.with_name("home")
    home.mkdir(exist_ok=True)
    before = sorted(raw.rglob("*"))
    result = subprocess.run(
        [sys.executable, "-", raw, out],
        input=PROGRAM.read_text(),
        env={"PATH": os.environ["PATH"], "HOME": str(home)},
        cwd=home,
        capture_output=True,
        text=True,
    )
    assert not list(home.iterdir())
    assert sorted(raw.rglob("*")) == before
    return result


def prepare(raw):
    out = raw.with_name("prepared")
    result = run(raw, out)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(os.listdir(out)) == ["test.parquet", "train.parquet"]
    return out


def rows_of(path):
    import pyarrow.parquet

    return pyarrow.parquet.read_table(path).to_pylist()


@pytest.fixture
def verl_reads(tmp_path, monkeypatch):
    needs.modules("verl", "datasets", "ray", "torch", "transformers")
    import datasets
    from verl.utils.dataset.rl_dataset import RLHFDataset

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def read(path):
        # With the length filter off, verl uses no tokenizer and only checks that it was given a processor.
        data = RLHFDataset(str(path), None, {"filter_overlong_prompts": False}, processor=object())
        return [data[index] for index in range(len(data))]

    return read


def test_verl_reads_gsm8k_and_rewards_only_right_answers(raw, verl_reads):
    from verl.utils.reward_score import default_compute_score

    out = prepare(write_gsm8k(raw))
    for split, originals in GSM8K.items():
        for row, original in zip(verl_reads(out / f"{split}.parquet"), originals, strict=True):
            [turn] = row["raw_prompt"]
            assert turn["role"] == "user"
            assert turn["content"].startswith(original["question"])
            assert "#### " in turn["content"]
            assert row["extra_info"]["answer"] == original["answer"]  # and not socratic/'s
            source, truth = row["data_source"], row["reward_model"]["ground_truth"]
            assert default_compute_score(source, original["answer"], truth) == 1
            assert default_compute_score(source, "#### 99", truth) == 0


def test_verl_reads_the_images_of_geometry3k(raw, verl_reads):
    out = prepare(write_geometry3k(raw))
    for split in ("train", "test"):
        for row, (problem, answer, colour) in zip(verl_reads(out / f"{split}.parquet"), GEOMETRY3K[split], strict=True):
            picture, words = row["raw_prompt"][0]["content"]
            assert picture["image"].getpixel((0, 0)) == colour
            assert words["text"].startswith(problem.removeprefix("<image>"))
            assert "<think>" in words["text"] and r"\boxed{}" in words["text"]
            assert (row["data_source"], row["reward_model"]["ground_truth"]) == ("hiyouga/geometry3k", answer)


def test_images_named_by_path_are_embedded_and_marked(raw, verl_reads):
    (raw / "square.png").write_bytes(png((1, 2, 3)))
    for split in ("train", "test"):
        write_jsonl(raw / split, [{"problem": "Find x.", "answer": 0, "images": ["square.png"]}])
    out = prepare(raw)
    (raw / "square.png").unlink()
    [row] = verl_reads(out / "train.parquet")
    assert row["raw_prompt"][0]["content"][0]["image"].getpixel((0, 0)) == (1, 2, 3)
    assert row["reward_model"]["ground_truth"] == "0"


def test_data_that_is_already_in_verls_format_is_unchanged(raw):
    first = prepare(write_geometry3k(raw))
    again = raw.with_name("again")
    assert run(first, again).returncode == 0
    for name in ("train.parquet", "test.parquet"):
        assert rows_of(again / name) == rows_of(first / name)


def write_jsonl(stem, rows):
    stem.with_suffix(".jsonl").write_text("".join(json.dumps(row) + "\r\n" for row in rows), encoding="utf-8-sig")


def write_json(stem, rows):
    stem.with_suffix(".json").write_text(json.dumps(rows, indent=2, ensure_ascii=False), encoding="utf-8-sig")


def write_csv(stem, rows):
    with stem.with_suffix(".csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_shards(stem, rows):
    for n, row in enumerate(rows):
        write_parquet(Path(f"{stem}-{n:05}-of-{len(rows):05}.parquet"), [row])


def save_to_disk(stem, rows):
    import datasets

    datasets.Dataset.from_list(rows).save_to_disk(str(stem))


@pytest.mark.parametrize("write", [write_jsonl, write_json, write_csv, write_shards, save_to_disk])
def test_each_layout_gives_the_same_rows(raw, write):
    for split, rows in GSM8K.items():
        write(raw / split, rows)
    rows = rows_of(prepare(raw) / "train.parquet")
    assert [row["reward_model"]["ground_truth"] for row in rows] == TRUTHS
    assert [row["extra_info"]["question"] for row in rows] == [row["question"] for row in GSM8K["train"]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("validation.csv", "question,answer\nOne?,#### 1\n", "it is missing"),
        ("train.csv", "title,body\na,b\n", "unknown columns ['body', 'title']"),
        ("train.jsonl", "\n", "it is empty"),
        ("train.parquet", None, "it is empty"),
        ("train.csv", "question,answer\nOne?,#### 1\nTwo?,2\n", "row 2 has no '#### '"),
        ("train.csv", "question,answer\n,#### 1\n", "row 1 has an empty question"),
        ("train.parquet", "version 1, a pointer that git-lfs never replaced\n", "not a parquet file"),
    ],
)
def test_bad_data_gives_a_one_line_error_that_names_the_cause(raw, tmp_path, name, content, cause):
    write_jsonl(raw / "test", GSM8K["test"])
    if content is None:
        write_parquet(raw / name, [])
    else:
        (raw / name).write_text(content)
    result = run(raw, tmp_path / "out")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith(f"cannot prepare the train split of {raw}: ")
    assert cause in line
    assert not (tmp_path / "out/train.parquet").exists()


def test_the_raw_copy_is_never_overwritten(raw):
    for split, rows in GSM8K.items():
        write_parquet(raw / f"{split}.parquet", rows)
    assert "would overwrite" in run(raw, raw).stderr
    assert rows_of(raw / "test.parquet") == GSM8K["test"]
