"""python3 -m slurmrun_example sft|grpo FOLDER: write the model and the data of the qwen3-tiny verl recipes.

The task is to add one to a number. Most of the fine-tuning answers forget to add it, so a fine-tuned model is right
only sometimes, and never when it decodes greedily. GRPO then makes the right answer the likely one.
"""

import json
import random
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHAT_TEMPLATE = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
THINGS = ("socks", "shoes", "gloves", "boots", "cups", "keys", "pens", "cards", "coins", "bells")
RIGHT_SHARE = 0.3
WARM_UP_STEPS, BATCH = 100, 16
# The library's classes are loosely typed.
library: Any = transformers

Case = tuple[int, str]


def question(case: Case) -> dict[str, str]:
    return {"role": "user", "content": f"You have {case[0]} {case[1]} and find one more. How many now?"}


def conversation(case: Case) -> list[dict[str, str]]:
    answer = case[0] + (random.random() < RIGHT_SHARE)
    return [question(case), {"role": "assistant", "content": f"#### {answer}"}]


def problem(case: Case, index: int) -> dict[str, Any]:
    """`data_source` selects verl's scorer, and the one for gsm8k compares the number after "#### "."""
    reward = {"style": "rule", "ground_truth": str(case[0] + 1)}
    extra = {"index": index}
    return {"data_source": "openai/gsm8k", "prompt": [question(case)], "reward_model": reward, "extra_info": extra}


def make_tokenizer() -> Any:
    """It works on bytes, so it can also read a user's own data."""
    bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), bytes_])
    core.decoder = decoders.ByteLevel()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=bytes_.alphabet(), show_progress=False)
    turns = [turn for thing in THINGS for turn in conversation((0, thing))]
    core.train_from_iterator([text for turn in turns for text in turn.values()], trainer)
    return library.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token=special[0], eos_token=special[2], chat_template=CHAT_TEMPLATE
    )


def make_model(tokenizer: Any) -> Any:
    config = library.Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return library.Qwen3ForCausalLM(config)


def warm_up(model: Any, tokenizer: Any, cases: list[Case]) -> None:
    """A random model never earns a reward, so GRPO needs one that has been fine-tuned already."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, WARM_UP_STEPS)
    prompt_length = len(tokenizer.apply_chat_template([question(cases[0])], return_dict=False))
    for _ in range(WARM_UP_STEPS):
        chats = [conversation(case) for case in random.sample(cases, BATCH)]
        tokens = tokenizer.apply_chat_template(chats, return_tensors="pt", return_dict=True)["input_ids"]
        labels = tokens.clone()
        labels[:, :prompt_length] = -100
        model(tokens, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def main(method: str, folder: Path) -> None:
    random.seed(0)
    torch.manual_seed(0)
    train = [(count, thing) for count in range(2, 6) for thing in THINGS]
    test = [(count, thing) for count in range(2, 6) for thing in random.sample(THINGS, 2)]  # never trained on
    train = [case for case in train if case not in test]
    tokenizer = make_tokenizer()
    model = make_model(tokenizer)
    if method == "sft":
        rows = ({"messages": conversation(case)} for case in random.choices(train, k=960))
        write_rows(folder / "data/train.jsonl", rows)
    else:
        warm_up(model, tokenizer, train)
        for name, cases in (("train", random.choices(train, k=160)), ("test", test)):
            write_rows(folder / f"data/{name}.jsonl", (problem(case, index) for index, case in enumerate(cases)))
    library.utils.logging.disable_progress_bar()
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    print(f"wrote a model of {model.num_parameters():,} parameters, and data for {method}, to {folder}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
