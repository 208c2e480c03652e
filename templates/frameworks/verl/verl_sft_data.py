"""python3 - RAW OUT: write the train.parquet of verl's SFT trainer from alpaca's columns, or from `messages`."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import pyarrow  # type: ignore[import-untyped]
import pyarrow.parquet as parquet  # type: ignore[import-untyped]

KINDS = ("parquet", "jsonl", "json", "csv")


def find_files(raw: Path) -> list[Path]:
    if raw.is_file():
        return [raw]
    for folder in (raw, raw / "data"):
        for kind in KINDS:
            if files := sorted(folder.glob(f"train.{kind}")) or sorted(folder.glob(f"train-[0-9]*.{kind}")):
                return files
    raise ValueError("found no train.parquet, .jsonl, .json or .csv there or in data/; `dataset` may name a file, too")


def read_file(path: Path) -> Any:
    if path.suffix == ".parquet":
        return parquet.ParquetFile(path).read().to_pylist()
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file))
        text = file.read().strip()
    return json.loads(text) if text.startswith("[") else [json.loads(x) for x in text.split("\n") if x.strip()]


def conversation(row: dict[str, Any]) -> dict[str, Any] | None:
    """None for a row with nothing to learn from; alpaca has a few."""
    if "messages" in row:
        return row if row["messages"] else None
    if not {"instruction", "output"} <= row.keys():
        raise ValueError(f"unknown columns {sorted(row)}: need instruction and output, or messages")
    text = {key: "" if value is None else str(value) for key, value in row.items()}
    ask = "\n".join(filter(None, (text["instruction"], text.get("input"))))
    turns = {"system": text.get("system"), "user": ask, "assistant": text["output"]}
    messages = [{"role": role, "content": content} for role, content in turns.items() if content]
    return {"messages": messages} if ask and text["output"] else None


raw, out = map(Path, sys.argv[1:])
try:
    rows = [conversation(row) for file in find_files(raw) for row in read_file(file)]
    if not (kept := [row for row in rows if row]):
        raise ValueError("it has no row with a question and an answer")
    parquet.write_table(pyarrow.Table.from_pylist(kept), out / "train.parquet")
except Exception as error:
    sys.exit(f"cannot prepare {raw}: " + " ".join(str(error).split()))
print(f"{out}/train.parquet: {len(kept)} rows; {len(rows) - len(kept)} empty ones left out")
