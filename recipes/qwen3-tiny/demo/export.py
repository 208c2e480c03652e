"""Turn the latest checkpoint into a Hugging Face model folder, and print a sample of what it writes."""

import itertools
import os
import sys
from pathlib import Path

import checkpoints
import tiny_qwen
import torch
from transformers import Qwen2Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.utils.logging import disable_progress_bar


def byte_tokenizer() -> Qwen2Tokenizer:
    """Qwen's own tokenizer with no merges, so that a token's id is the byte that training saw."""
    vocab = {letter: byte for byte, letter in bytes_to_unicode().items()}  # type: ignore[no-untyped-call]
    return Qwen2Tokenizer(vocab={**vocab, "<|endoftext|>": tiny_qwen.END_OF_TEXT}, merges=[])


def sample(model: torch.nn.Module, prompt: str) -> str:
    tokens = list(prompt.encode())
    with torch.no_grad():
        while len(tokens) < tiny_qwen.CONTEXT and tokens[-1] != ord("."):
            logits = model(input_ids=torch.tensor([tokens])).logits
            tokens.append(int(logits[0, -1, ord(" ") : ord("~")].argmax()) + ord(" "))  # printable, however trained
    return bytes(tokens).decode()


def main() -> None:
    if not os.environ.get("SLURMRUN_OUTPUT_DIR"):
        sys.exit("export.py: set SLURMRUN_OUTPUT_DIR to the folder that train.py wrote")
    output = Path(os.environ["SLURMRUN_OUTPUT_DIR"])
    step, state = checkpoints.load(output)
    if not step:
        sys.exit(f"export.py: {output} holds no checkpoint; run train.py first")
    torch.set_num_threads(1)
    disable_progress_bar()  # type: ignore[no-untyped-call]
    model = tiny_qwen.build()
    model.load_state_dict(state["model"])

    partial, folder = output / ".model.partial", output / "model"
    model.save_pretrained(partial)
    byte_tokenizer().save_pretrained(partial)
    if folder.exists():
        names = (output / f"model.old-{n}" for n in itertools.count(1))
        folder.rename(next(name for name in names if not name.exists()))
    partial.rename(folder)
    print(f"exported step {step} to {folder}")
    print(f"sample: {sample(model, 'the sleepy ')}")


if __name__ == "__main__":
    main()
