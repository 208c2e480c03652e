"""Generated input for property tests. SLURMRUN_FUZZ=100 makes them 100 times as long, with new examples."""

import os

from hypothesis import settings
from hypothesis import strategies as st

LONGER = int(os.environ.get("SLURMRUN_FUZZ", 0))


def examples(count):
    return settings(max_examples=count * (LONGER or 1), derandomize=not LONGER)


DEBRIS = [*"0123456789:-=,.|/()[]{}\"' \t\r\n\0\x1e\x1f²٣\ufffd", "9" * 30, "e308", "nan", "N/A", "null", "(null)"]


@st.composite
def damaged(draw, texts, debris=DEBRIS):
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from([0, 0, 1, 2, 5, 30]))
        text = text[:start] + "".join(draw(st.lists(st.sampled_from(debris), max_size=2))) + text[end:]
    return text


types = st.sampled_from(["", "h100", "910b", "a100_1g.5gb", "Ascend910-B4"])
counts = st.integers(1, 64)


PIECES = ["'", '"', "$(touch x)", "`id`", "${HOME}", "$", "{{ 7*7 }}", "{% raw %}", ",", "\n", "\r\n", "\t", "\\", " "]
PIECES += ["#", "中文", "“引”", "!", "~", "*", "=", ":", "[", "]", "true", "1e5", "%j", "-", "\x01", "\x7f", "a", "😀"]
