"""Copies out what has been added to a text export, so that it is never read whole again.

The copy starts with some lines that were read before: the file's first, which have its header, and
the last. They show its reader the decimal mark, the order of dates and the codes of quality, which
a few new rows might not.
"""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from loopwarden.base.arrays import NONE
from loopwarden.historian.sheets import MAX_LINE

_CONTEXT_BYTES = 1 << 15
_WHOLE_FORMATS = b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"\xd0\xcf"


class Bookmark(NamedTuple):
    """How much of a file has been read, and a digest by which that part is known again."""

    size: int
    digest: str


class Addition(NamedTuple):
    """The part of a file that is to be read."""

    path: Path
    old_lines: int = 0  # At its start, which are only context.
    bookmark: Bookmark | None = None  # Once it has been read.
    is_unfinished: bool = False  # A last line without its end was left out.


def addition(
    path: Path, bookmark: Bookmark | None, may_grow: bool, copy: Path, most: int | None = None
) -> Addition:
    """What is new in `path` since `bookmark`. If that is not all of it, it is written to `copy`.

    With `most`, it is only the lines that end within so many bytes, or else the first.
    """
    with path.open("rb") as file:
        start, size = file.read(4), os.fstat(file.fileno()).st_size
        if start.startswith(_WHOLE_FORMATS):
            return Addition(path)
        newline = b"\n\0" if start.startswith(b"\xff\xfe") else b"\n"
        lines_end = _end_of_lines(file, size, newline)
        end = lines_end if may_grow else size
        if bookmark and most is not None and bookmark.size + most < lines_end:
            file.seek(bookmark.size)
            first_line = len(file.readline()) + len(newline) - 1
            end = lines_end = _end_of_lines(file, bookmark.size + max(most, first_line), newline)
        reached = Bookmark(lines_end, _digest(_context(file, lines_end, newline)))
        context = _context(file, bookmark.size, newline) if bookmark else b""
        # A cell that spans lines would make them impossible to count.
        is_countable = not any(line.count(b'"') % 2 for line in context.split(b"\n"))
        is_appended = (
            bookmark
            and bookmark.size <= end
            and _digest(context) == bookmark.digest
            and is_countable
        )
        first = bookmark.size if bookmark and is_appended else 0
        if not first and not may_grow:
            return Addition(path, 0, reached)
        with copy.open("wb") as target:
            target.write(context if first else b"")
            file.seek(first)
            for position in range(first, end, 1 << 20):
                target.write(file.read(min(1 << 20, end - position)))
    return Addition(copy, context.count(newline) if first else 0, reached, end < size)


def _end_of_lines(file: BinaryIO, size: int, newline: bytes) -> int:
    start = max(size - MAX_LINE, 0)
    for length in (_CONTEXT_BYTES, size - start):
        position = file.seek(max(size - length, 0))
        if (found := file.read(size - position).rfind(newline)) != NONE:
            return position + found + len(newline)
    return 0


def _context(file: BinaryIO, end: int, newline: bytes) -> bytes:
    """The first and the last lines before `end`."""
    file.seek(0)
    head = file.read(min(_CONTEXT_BYTES, end))
    head += file.readline(end - len(head)) if not head.endswith(newline) else b""
    head += file.read(min(len(head) % len(newline), end - len(head)))
    start = file.seek(max(end - _CONTEXT_BYTES, len(head)))
    tail = file.read(max(end - start, 0))
    return head + (tail if start == len(head) else tail.partition(newline)[2])


def _digest(context: bytes) -> str:
    return hashlib.sha256(context).hexdigest()[:32]
