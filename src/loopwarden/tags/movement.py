"""What is noted of every register, element and byte: how often it is seen, and how it moves."""

import math

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.times import SECOND
from loopwarden.core.tables import Access

WORD_RANGE = 1 << 16
# Plants measure nothing outside these sizes, while most pairs of integers read as floats are.
_SMALLEST_FLOAT, _LARGEST_FLOAT = 1e-7, 1e9
# A signed value that hovers around zero keeps out of the middle half of the unsigned range.
_MIDDLE_LOW, _MIDDLE_HIGH = WORD_RANGE // 4, 3 * WORD_RANGE // 4
_SHORTEST_INTERVAL = 0.05

MOVEMENT = [
    ("reads", "i8"),
    ("writes", "i8"),
    ("time", "i8"),  # Of the latest read.
    ("log_intervals", "f8"),  # Summed as logarithms, so that an outage weighs little.
    ("word", "i8"),
    ("changes", "i8"),
    ("travel", "i8"),  # The sizes of its changes, each the short way round.
    ("low_words", "i8"),
    ("middle_words", "i8"),
    ("high_words", "i8"),
]


def is_signed(rows: Array) -> Array:
    mask: Array = (rows["middle_words"] == 0) & (rows["high_words"] > 0) & (rows["low_words"] > 0)
    return mask


@stream_kernel
def is_likely_float(real: float) -> bool:
    return real == 0 or _SMALLEST_FLOAT < abs(real) < _LARGEST_FLOAT


@stream_kernel
def observe_word(row: Row, word: int) -> None:
    step = abs(word - row["word"])
    if step and row["reads"] + row["writes"]:
        row["changes"] += 1
        row["travel"] += min(step, WORD_RANGE - step)
    row["word"] = word
    row["low_words"] += word < _MIDDLE_LOW
    row["middle_words"] += _MIDDLE_LOW <= word < _MIDDLE_HIGH
    row["high_words"] += word >= _MIDDLE_HIGH


@stream_kernel
def observe_access(rows: Array, access: int, time: int) -> None:
    """Count a read or a write of some neighbours, after their words have been observed."""
    since, log_interval = -1, 0.0
    for position in range(len(rows)):
        row = rows[position]
        if access == Access.WRITE:
            row["writes"] += 1
            continue
        if row["time"] != since:
            since = row["time"]
            log_interval = math.log(max((time - since) / SECOND, _SHORTEST_INTERVAL))
        row["log_intervals"] += log_interval if row["reads"] else 0.0
        row["time"] = time
        row["reads"] += 1
