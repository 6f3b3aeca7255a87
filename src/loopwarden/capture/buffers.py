"""A few large buffers that all connections share, for messages that arrive in many parts.

Most connections never need one, so they are lent: an owner, which is any number of the caller's
choice, begins a message, extends it and takes it. When all are in use, the one that has waited
longest is lent anew, and its owner learns of that when it next extends it.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import copy

_LOAN = np.dtype([("owner", "i8"), ("size", "i8"), ("turn", "i8")])  # A free one's turn is 0.


class Buffers(NamedTuple):
    """Memory is taken only as they fill."""

    loans: Array
    content: Array
    turns: Array  # One number, which counts every use.

    @classmethod
    def new(cls, count: int, size: int) -> "Buffers":
        return cls(np.zeros(count, _LOAN), np.zeros((count, size), np.uint8), np.zeros(1, np.int64))


@stream_kernel
def begin(buffers: Buffers, owner: int) -> None:
    """Start an empty message, in place of any that the owner has not finished."""
    row = _row_of(buffers, owner)
    if row == NONE:
        row = 0
        for other in range(len(buffers.loans)):
            row = other if buffers.loans[other]["turn"] < buffers.loans[row]["turn"] else row
    buffers.turns[0] += 1
    loan = buffers.loans[row]
    loan["owner"], loan["size"], loan["turn"] = owner, 0, buffers.turns[0]


@stream_kernel
def extend(buffers: Buffers, owner: int, part: Array) -> bool:
    """Returns False if the message is lost: it was not begun, gave way, or is too large."""
    row = _row_of(buffers, owner)
    if row == NONE:
        return False
    loan = buffers.loans[row]
    copied = copy(buffers.content[row, loan["size"] :], part)
    buffers.turns[0] += 1
    loan["size"] += copied
    loan["turn"] = buffers.turns[0] if copied == len(part) else 0
    return copied == len(part)


@stream_kernel
def take(buffers: Buffers, owner: int) -> tuple[bool, Array]:
    """End the loan. Returns whether the message is whole, and it, until the next begins."""
    row = _row_of(buffers, owner)
    if row == NONE:
        return False, buffers.content[0, :0]
    buffers.loans[row]["turn"] = 0
    return True, buffers.content[row, : buffers.loans[row]["size"]]


@stream_kernel
def _row_of(buffers: Buffers, owner: int) -> int:
    for row in range(len(buffers.loans)):
        if buffers.loans[row]["turn"] and buffers.loans[row]["owner"] == owner:
            return row
    return NONE
