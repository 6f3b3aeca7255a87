"""Finds the delimiter and the header of a table in text, which may have a title above it."""

import csv
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

HEAD_ROWS = 100  # The header must be among this many lines.
_DELIMITERS = ",;\t|"

# How much a row looks like the header. Its first number is 0 if it does not at all.
Rank = Callable[[Sequence[str]], tuple[int, ...]]


class Header(NamedTuple):
    """The titles of a table's columns."""

    delimiter: str
    titles: list[str]
    line: int  # The number of its last line, from 1.


def header_row(rows: Sequence[Sequence[str]], rank: Rank) -> int:
    """The position of the first of the rows that look most like a header."""
    return max(range(len(rows)), key=lambda number: rank(rows[number]))


def find_header(lines: Sequence[str], rank: Rank) -> Header:
    """By the delimiter that gives the best header, and then the most rows as wide as that.

    >>> find_header(["Levels, weekly", "time;level", "0;1,5"], lambda row: ("time" in row,))
    Header(delimiter=';', titles=['time', 'level'], line=2)
    """
    return max((_split(lines, each, rank) for each in _DELIMITERS), key=lambda split: split[0])[1]


def _split(lines: Sequence[str], delimiter: str, rank: Rank) -> tuple[tuple[int, ...], Header]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # What follows the header is its reader's to refuse.
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    if not rows:
        return (), Header(delimiter, [], 0)
    header = header_row(rows, rank)
    width = len(rows[header])
    fitting = sum(len(row) == width for row in rows[header:])
    fit = rank(rows[header])[0], width > 1, fitting, width
    return fit, Header(delimiter, rows[header], ends[header])
