"""The training text: sentences drawn from a small grammar, so that there is nothing to download."""

import random

RULES = {
    "SENTENCE": ["WHO DOES WHAT WHEN.", "WHEN, WHO DOES WHAT.", "WHO DOES WHAT because WHY."],
    "WHO": ["the KIND PERSON", "the PERSON"],
    "KIND": ["patient", "sleepy", "careful", "hungry", "new"],
    "PERSON": ["student", "operator", "professor", "robot", "intern"],
    "DOES": ["submits", "cancels", "restarts", "watches", "repairs"],
    "WHAT": ["a SIZE job", "the SIZE cluster", "every node"],
    "SIZE": ["tiny", "large", "modest"],
    "WHEN": ["at dawn", "after lunch", "on friday", "before the deadline"],
    "WHY": ["the queue is empty", "the disk is full", "the loss is falling"],
}


def expand(symbol: str, rng: random.Random) -> str:
    words = []
    for word in rng.choice(RULES[symbol]).split():
        name = word.rstrip(".,")
        words.append(expand(name, rng) + word[len(name) :] if name in RULES else word)
    return " ".join(words)


def batch(seed: int, step: int, rank: int, rows: int, length: int) -> list[list[int]]:
    """Rows of byte values that depend on the arguments alone, so a checkpoint needs no position in the data."""
    rng = random.Random(f"{seed}/{step}/{rank}")
    texts = []
    for _ in range(rows):
        text = ""
        while len(text) < length:
            text += expand("SENTENCE", rng) + " "
        texts.append(list(text.encode()[:length]))
    return texts
