"""Cells to numbers: decimal marks, words and quality flags."""

from collections import Counter

import numpy as np
import polars as pl

from loopwarden.base.arrays import Array
from loopwarden.base.decimals import first_doubtful_comma, has_decimal_commas, read_numbers
from loopwarden.base.errors import InputError
from loopwarden.historian.columns import plain

# What a cell holds, beside its number. Words are numbered from WORD.
NUMBER, EMPTY, BAD, FREE_TEXT, WORD = range(5)
MAX_WORDS = 4096

_NO_VALUE = (
    r"^(-+|\?+|#.*|nan|-?inf(inity)?|n/?a|null|nat|bad.*|.*i/?o timeout|shutdown|no data|no sample"
    r"|no result|scan off|comm fail|not connect(ed)?|intf shut|pt created|configure|calc failed"
    r"|(over|under) range|arc off-line|out of serv(ice)?|invalid.*|error"
    r"|\[-\d+\].*)$"
)
_SAMPLED_CELLS = 1 << 16
_LARGEST = 3.4e38  # The largest floats are how some historians write "no value".
_OPC_GOOD = (192, 255)


class Words:
    """Numbers the words of all files. Two spellings that differ in case are one word."""

    def __init__(self) -> None:
        self.spellings: list[str] = []
        self._numbers: dict[str, int] = {}

    def number(self, word: str) -> int:
        key = word.casefold()
        if key not in self._numbers:
            if len(self.spellings) == MAX_WORDS:
                return FREE_TEXT
            self._numbers[key] = WORD + len(self.spellings)
            self.spellings.append(word)
        return self._numbers[key]


class CellReader:
    """Reads the cells of one sheet, and remembers which conventions it has shown."""

    def __init__(self, place: str, delimiter: str, decimal: str | None, words: Words) -> None:
        self._place, self._delimiter, self._words = place, delimiter, words
        self._has_commas = None if decimal is None else decimal == "comma"
        self._good_code: int | None = None

    def read(self, cells: pl.Series) -> tuple[Array, Array]:
        """The number in each cell, and what the cell holds."""
        if not cells.dtype.is_numeric() and cells.dtype != pl.Boolean:
            cells = cells.cast(pl.String).str.strip_chars()
            if self._has_commas is None:
                self._has_commas = self._shows_decimal_commas(cells)
        numbers = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
        holds = np.where(np.isfinite(numbers), NUMBER, BAD).astype(np.int16)
        holds[cells.is_null().to_numpy()] = EMPTY
        if cells.dtype == pl.String:
            again = holds == BAD
            if self._has_commas:
                again |= cells.str.contains(".", literal=True).fill_null(False).to_numpy()
            if len(rows := np.flatnonzero(again)):
                numbers[rows], holds[rows] = self._read_spelled(cells.gather(rows))
        holds[(np.abs(numbers) > _LARGEST) & (holds == NUMBER)] = BAD
        return numbers, holds

    def _read_spelled(self, cells: pl.Series) -> tuple[Array, Array]:
        numbers = read_numbers(cells, bool(self._has_commas)).to_numpy()
        holds = np.full(len(cells), NUMBER, np.int16)
        if len(rows := np.flatnonzero(~np.isfinite(numbers))):
            text = cells.gather(rows)
            words = text.unique(maintain_order=True).head(2 * MAX_WORDS)
            is_bad = words.str.to_lowercase().str.contains(_NO_VALUE)
            codes = [
                BAD if bad else self._words.number(word) if word else EMPTY
                for word, bad in zip(words, is_bad, strict=True)
            ]
            holds[rows] = text.replace_strict(words, codes, default=FREE_TEXT).to_numpy()
        return numbers, holds

    def _shows_decimal_commas(self, cells: pl.Series) -> bool | None:
        has_commas = has_decimal_commas(cells, self._delimiter)
        if has_commas is None and (row := first_doubtful_comma(cells)) is not None:
            raise InputError(
                f"{self._place}: the comma in {cells[row]!r} could be a decimal mark or a "
                "thousands separator; settle it with --decimal comma or --decimal point"
            )
        return has_commas

    def is_good(self, title: str, flags: pl.Series) -> Array:
        """Whether each quality flag lets its value count. A missing flag does."""
        text = flags.cast(pl.String).str.strip_chars().str.to_lowercase()
        codes = text.str.extract(r"^(\d+)").cast(pl.Int64, strict=False)
        if self._good_code is None and codes.count():
            self._good_code = _good_code(plain(title), codes.drop_nulls())
        if self._good_code == _OPC_GOOD[0]:
            by_code = (codes % 256).is_between(*_OPC_GOOD)
        else:
            by_code = codes == (self._good_code or 0)
        by_word = ~text.str.contains(r"bad|uncertain|doubt|question|stale|error|invalid|fail|false")
        good: Array = by_code.fill_null(by_word).fill_null(True).to_numpy()
        return good


def _good_code(title: str, codes: pl.Series) -> int:
    """OPC and Ignition call 192 good, WinCC 1, and AVEVA and PI 0."""
    if codes.is_between(*_OPC_GOOD).any() or title in ("opcquality", "dataintegrity"):
        return _OPC_GOOD[0]
    if title.endswith(("validity", "isgood")):
        return 1
    counts = Counter(codes.filter(codes < 2).head(_SAMPLED_CELLS))
    return int(counts[1] > 10 * counts[0])


def first_floats(cells: pl.Series) -> pl.Series:
    """SWaT's network logs spell out the bytes of a reply, which start with the reading.

    >>> first_floats(pl.Series(["0x00 0x00 0xc0 0x3f; 0x00", "Number of Elements: 1"])).to_list()
    [1.5, None]
    """
    octets = cells.str.extract(r"^\s*((?:0x[[:xdigit:]]{2}\s*){4})").str.replace_all(r"0x|\s", "")
    return octets.str.decode("hex").bin.reinterpret(dtype=pl.Float32, endianness="little")
