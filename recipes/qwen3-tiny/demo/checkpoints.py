"""Checkpoints that survive a kill at any moment: only the folder that latest.txt names is ever read."""

import io
import os
from pathlib import Path
from typing import Any

import torch


def publish(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a node that loses power could leave the name without the content
    partial.replace(path)


def save(output: Path, step: int, state: dict[str, Any]) -> None:
    folder = output / "checkpoints" / f"step_{step}"
    folder.mkdir(parents=True, exist_ok=True)
    content = io.BytesIO()
    torch.save(state, content)
    publish(folder / "state.pt", content.getvalue())
    publish(folder.with_name("latest.txt"), f"{step}\n".encode())


def load(output: Path) -> tuple[int, dict[str, Any]]:
    """The latest complete checkpoint and its step, which is 0 when there is none."""
    latest = output / "checkpoints" / "latest.txt"
    if not latest.exists():
        return 0, {}
    step = int(latest.read_text())
    return step, torch.load(latest.with_name(f"step_{step}") / "state.pt", map_location="cpu", weights_only=True)
