"""Reads the padded path of a CIP request into the tokens of `paths`."""

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import little_u16, little_u32, u8
from loopwarden.protocols.enip.codes import SYMBOL_CLASS
from loopwarden.protocols.enip.paths import (
    CLASS_AT,
    INDEXED_AT,
    KIND_SHIFT,
    LENGTH_AT,
    TOKENS_AT,
    Token,
    key_of,
)

_TYPE_MASK, _LOGICAL, _SHORT_SYMBOL, _SHORT_SYMBOL_SIZE = 0xE0, 0x20, 0x60, 0x1F
_LOGICAL_MASK, _CLASS, _ELEMENT, _ATTRIBUTE = 0xFC, 0x20, 0x28, 0x30
_FORMAT_MASK, _BYTE, _WORD, _LONG = 0x03, 0, 1, 2
_KEY, _KEY_SIZE, _SYMBOL = 0x34, 10, 0x91

PATH = np.dtype(
    [
        ("start", "i8"),  # Among the words.
        ("end", "i8"),
        ("class", "i8"),  # The last one named, or 0.
        ("named", "i8"),  # Whether a name came after it.
        ("index", "i8"),  # If the path ends in one, or NONE.
        ("index_at", "i8"),  # Where its tokens start.
    ]
)


@stream_kernel
def read_path(data: Array, position: int, end: int, words: Array, start: int, path: Row) -> bool:
    """Write tokens to `words` from `start`. Returns whether the whole path was understood."""
    path["start"], path["class"], path["index"] = start, 0, NONE
    filled = start + TOKENS_AT
    while position + 2 <= end:
        kind, first = u8(data, position), position + 2
        if kind == _KEY:
            position += _KEY_SIZE
        elif kind & _TYPE_MASK == _LOGICAL and kind & _LOGICAL_MASK <= _ATTRIBUTE:
            form = kind & _FORMAT_MASK
            if form > _LONG or first + 2 * form > end:
                break
            if form == _BYTE:
                number = u8(data, position + 1)
            else:
                number = little_u16(data, first) if form == _WORD else little_u32(data, first)
            filled = _add_number(kind & _LOGICAL_MASK, number, words, filled, path)
            position = first + 2 * form
        elif kind == _SYMBOL or kind & _TYPE_MASK == _SHORT_SYMBOL:
            size = u8(data, position + 1) if kind == _SYMBOL else kind & _SHORT_SYMBOL_SIZE
            first -= kind != _SYMBOL
            if size == 0 or first + size > end:
                break
            filled = _add_run(Token.NAME, Token.LETTER, data[first : first + size], words, filled)
            path["class"], path["named"], path["index"] = SYMBOL_CLASS, True, NONE
            position += first + size - position + 1 & ~1
        else:
            break
    path["end"] = filled
    return position == end


@stream_kernel
def _add_number(logical: int, number: int, words: Array, filled: int, path: Row) -> int:
    token, path["index"] = Token.MEMBER.value, NONE
    if logical == _CLASS:
        token, path["class"], path["named"] = Token.CLASS.value, min(number, 0xFFFF), False
    elif logical == _ELEMENT:
        token, path["index"], path["index_at"] = Token.INDEX.value, number, filled
    while True:
        words[filled] = token << KIND_SHIFT | number & 0xFF
        token, number, filled = Token.MORE.value, number >> 8, filled + 1
        if not number:
            return filled


@stream_kernel
def add_selector(service: int, body: Array, words: Array, path: Row) -> None:
    words[path["end"]] = Token.SELECTOR.value << KIND_SHIFT | service
    path["end"], path["index"] = (
        _add_run(Token.MORE, Token.MORE, body, words, path["end"] + 1),
        NONE,
    )


@stream_kernel
def _add_run(first: Token, rest: Token, octets: Array, words: Array, filled: int) -> int:
    tokens = words[filled : filled + len(octets)]
    for index in range(len(octets)):
        tokens[index] = (rest.value if index else first.value) << KIND_SHIFT | octets[index]
    return filled + len(octets)


@stream_kernel
def seal(path: Row, words: Array) -> int:
    """Complete the path among the words, without its last index, and return its key."""
    start = path["start"]
    if path["index"] != NONE:
        path["end"] = path["index_at"]
    words[start + CLASS_AT] = 0 if path["named"] else path["class"]
    words[start + INDEXED_AT] = path["index"] != NONE
    words[start + LENGTH_AT] = path["end"] - start - TOKENS_AT
    return key_of(words[start + TOKENS_AT : path["end"]])
