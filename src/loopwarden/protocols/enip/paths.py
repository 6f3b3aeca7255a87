"""CIP paths, which say where in a device a value lies: as tokens, as keys and as text.

One path has many encodings on the wire, and Logix ignores the case of names. So the decoder turns
it into tokens of a kind and a byte, and a hash of those is the key of the path. The key is the same
in every run and needs no table. The text of a path gives the same tokens again.

| Text | Means |
|---|---|
| `Program:Main.Tanks[2].Level` | A Logix tag |
| `@0x4/100/3` | A class, an instance and an attribute |
| `@0x72/0(4c043f04000100)` | With the service and the request data that select the reply |
"""

import hashlib
import re
from collections.abc import Iterable
from enum import IntEnum
from urllib.parse import quote_from_bytes, unquote_to_bytes

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel

KIND_SHIFT = 8
# A path among a batch's words is its last class (0 if it ends in a name), whether an index was
# taken off its end, its number of tokens, and those.
CLASS_AT, INDEXED_AT, LENGTH_AT, TOKENS_AT = 0, 1, 2, 3


class Token(IntEnum):
    """What a byte of a path is part of. Keys depend on these numbers, so they never change."""

    NAME = 1  # The first letter of one.
    LETTER = 2
    CLASS = 3
    MEMBER = 4  # An instance, an attribute or a connection point.
    INDEX = 5
    SELECTOR = 6
    MORE = 7  # The next higher byte of a number, or the next of a selector.


# A key is the sum of its tokens, in lower case, each times the weight of its position.
_WEIGHTS = np.frombuffer(hashlib.shake_128(b"path").digest(8 * 1024), "<u8")
_FOLDED = np.arange(len(Token) + 1 << KIND_SHIFT, dtype=np.uint16)
for _kind in (Token.NAME, Token.LETTER):
    _FOLDED[_kind << KIND_SHIFT :][ord("A") : ord("Z") + 1] += ord("a") - ord("A")

_SEGMENT = re.compile(
    r"(?:^|\.)(?P<name>(?:[\w:$~-]|%[0-9A-F]{2})+)|@(?P<class>0x[0-9a-f]{1,8}|\d{1,9})"
    r"|/(?P<member>0x[0-9a-f]{1,8}|\d{1,10})|\[(?P<index>\d{1,10}(?:, ?\d{1,10})*)\]"
    r"|\((?P<selector>(?:[0-9a-f]{2})+)\)",
    re.ASCII | re.IGNORECASE,
)
_LAST_INDEX = re.compile(r"(.*)([\[,]) ?(\d{1,10})\]", re.ASCII)


@stream_kernel
def key_of(tokens: Array) -> int:
    digest = np.uint64(0)
    for index in range(len(tokens)):
        digest += _FOLDED[tokens[index]] * _WEIGHTS[index % len(_WEIGHTS)]
    return np.int64(digest >> np.uint64(2))  # type: ignore[return-value]


@stream_kernel
def keys_at(words: Array, starts: Array, keys: Array) -> None:
    """Fill in the keys of the paths that start there among a batch's words."""
    for row, start in enumerate(starts):
        tokens = words[start + TOKENS_AT :]
        keys[row] = key_of(tokens[: words[start + LENGTH_AT]])


def split_index(text: str) -> tuple[str, int | None]:
    """A path without its last index, and that. The decoder takes it for an address.

    >>> split_index("Grid[1,3]"), split_index("Row[3]"), split_index("Row[3].Level")
    (('Grid[1]', 3), ('Row', 3), ('Row[3].Level', None))
    """
    last = _LAST_INDEX.fullmatch(text)
    return (last[1] + "]" * (last[2] == ","), int(last[3])) if last else (text, None)


def path_key(text: str) -> int:
    """
    >>> path_key("Tank[2].Level") == path_key("TANK[2].level") != path_key("Tank[3].Level")
    True
    """
    return key_of(np.array(parse_path(text) if text else [], np.uint16))


def parse_path(text: str) -> list[int]:
    tokens: list[int] = []
    position = 0
    while position < len(text) or not tokens:
        if not (segment := _SEGMENT.match(text, position)):
            raise ValueError(
                f"{text!r} is not a CIP path such as Tank[2].Level, @0x4/100/3 or io/10.0.0.5/32+4"
            )
        if segment["name"]:
            tokens += _run(Token.NAME, Token.LETTER, unquote_to_bytes(segment["name"]))
        elif segment["selector"]:
            tokens += _run(Token.SELECTOR, Token.MORE, bytes.fromhex(segment["selector"]))
        else:
            for digits in segment[str(segment.lastgroup)].split(","):
                number = int(digits, 16 if "x" in digits.lower() else 10)
                octets = number.to_bytes(max(1, (number.bit_length() + 7) // 8), "little")
                tokens += _run(Token[str(segment.lastgroup).upper()], Token.MORE, octets)
        position = segment.end()
    return tokens


def _run(first: Token, rest: Token, octets: bytes) -> list[int]:
    return [(rest if at else first) << KIND_SHIFT | octet for at, octet in enumerate(octets)]


def path_text(tokens: Iterable[int]) -> str:
    """
    >>> path_text(parse_path("Program:Main.Grid[1,300].a%20b@107/0x10(4C01)"))
    'Program:Main.Grid[1,300].a%20b@0x6b/16(4c01)'
    """
    segments: list[tuple[int, bytearray]] = []
    for token in tokens:
        if token >> KIND_SHIFT not in (Token.LETTER, Token.MORE):
            segments.append((token >> KIND_SHIFT, bytearray()))
        segments[-1][1].append(token & 0xFF)
    text = ""
    for kind, octets in segments:
        number = int.from_bytes(octets, "little")
        if kind == Token.NAME:
            name = quote_from_bytes(octets, ":$").replace(".", "%2E")
            name = f"%3{name}" if name[0].isdigit() else name  # It would be taken for a bit.
            text += f".{name}" if text else name
        elif kind == Token.INDEX:
            text = indexed(text, number)
        elif kind == Token.SELECTOR:
            text += f"({octets.hex()})"
        else:
            text += f"@{number:#x}" if kind == Token.CLASS else f"/{number}"
    return text


def indexed(path: str, index: int | str) -> str:
    """
    >>> indexed("Row", 3), indexed("Grid[1]", 3)
    ('Row[3]', 'Grid[1,3]')
    """
    return f"{path[:-1]},{index}]" if path.endswith("]") else f"{path}[{index}]"


def path_at(words: Array, start: int) -> str:
    """The text of the path that starts there among a batch's words."""
    return path_text(words[start + TOKENS_AT :][: words[start + LENGTH_AT]].tolist())
