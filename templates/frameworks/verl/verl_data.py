"""python3 - RAW OUT: write verl's train.parquet and test.parquet from a raw copy of gsm8k or geometry3k."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet as parquet  # type: ignore[import-untyped]

ASK_NUMBER = '\nWork through it one step at a time. End with a line that holds "#### " and the number alone.'
ASK_BOXED = "\nStart with your reasoning, between <think> and </think>. After that, put the answer in \\boxed{}."


def read_file(path: Path) -> Any:
    """Into memory: load_dataset would write a cache in the home directory, and reach for the network."""
    if path.suffix == ".parquet":
        return datasets.Dataset(parquet.ParquetFile(path).read())
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            return datasets.Dataset.from_list(list(csv.DictReader(file)))
        text = file.read().strip()
    rows = json.loads(text) if text.startswith("[") else [json.loads(x) for x in text.split("\n") if x.strip()]
    return datasets.Dataset.from_list(rows)


def read(raw: Path, split: str) -> Any:
    for folder in (raw, raw / "main", raw / "data"):  # never socratic/, which repeats gsm8k's questions
        if (folder / split / "state.json").exists():
            return datasets.load_from_disk(str(folder / split))
        for kind in ("parquet", "jsonl", "json", "csv"):
            if files := sorted(folder.glob(f"{split}.{kind}")) or sorted(folder.glob(f"{split}-[0-9]*.{kind}")):
                return datasets.concatenate_datasets([read_file(file) for file in files])
    raise ValueError(f"it is missing: found no {split}.parquet, .jsonl, .json or .csv there, in main/ or in data/")


def convert_row(row: dict[str, Any], raw: Path, split: str, index: int) -> dict[str, Any]:
    question, answer = row.get("problem", row.get("question")), "" if row["answer"] is None else str(row["answer"])
    if not question or not answer:
        raise ValueError(f"row {index + 1} has an empty question or answer")
    extra = {"split": split, "index": index, "answer": answer, "question": question}
    made: dict[str, Any] = {"ability": "math", "extra_info": extra}
    if "problem" in row:
        images = [{"bytes": (raw / x).read_bytes(), "path": None} if isinstance(x, str) else x for x in row["images"]]
        made.update(data_source="hiyouga/geometry3k", images=images)
        ask = "<image>" * (len(images) - question.count("<image>")) + question + ASK_BOXED  # verl wants a mark each
    elif numbers := re.findall(r"#### (-?[0-9.,]*[0-9])", answer):
        made.update(data_source="openai/gsm8k")
        ask, answer = question + ASK_NUMBER, numbers[-1].replace(",", "")
    else:
        raise ValueError(f"the answer in row {index + 1} has no '#### ' followed by a number")
    reward = {"style": "rule", "ground_truth": answer}
    return {**made, "prompt": [{"role": "user", "content": ask}], "reward_model": reward}


def convert(raw: Path, split: str) -> Any:
    data = read(raw, split)
    columns = set(data.column_names)
    if not len(data):
        raise ValueError("it is empty")
    if columns >= {"prompt", "reward_model"}:
        return data
    known = [x for x in (["problem", "answer", "images"], ["question", "answer"]) if columns >= set(x)]
    if not known:
        raise ValueError(f"unknown columns {sorted(columns)}: need question and answer, or problem, answer and images")
    rows = data.select_columns(known[0]).to_list()
    data = datasets.Dataset.from_list([convert_row(row, raw, split, n) for n, row in enumerate(rows)])
    return data.cast_column("images", datasets.Sequence(datasets.Image())) if "images" in known[0] else data


datasets.disable_progress_bars()
raw, out = (Path(word).resolve() for word in sys.argv[1:])
for split in ("test", "train"):  # train.parquet comes last, so it shows that both are whole
    try:
        if out == raw:
            raise ValueError("the output would overwrite it; name another folder")
        data = convert(raw, split)
        out.mkdir(parents=True, exist_ok=True)
        data.to_parquet(str(out / f".{split}.partial"))
        (out / f".{split}.partial").replace(out / f"{split}.parquet")
    except Exception as error:
        sys.exit(f"cannot prepare the {split} split of {raw}: " + " ".join(str(error).split()))
    print(f"{out / split}.parquet: {len(data)} rows")
