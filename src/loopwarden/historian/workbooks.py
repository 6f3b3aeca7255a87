"""Sizes up a workbook before it is opened, since a sheet is held whole, empty cells and all."""

import zipfile
from pathlib import Path
from typing import IO

import polars as pl

from loopwarden.base.errors import InputError

MAX_BYTES = 2 << 30  # Decompressed. SWaT's workbooks unpack to half of this.
MAX_CELLS = 50_000_000  # At 32 bytes each. SWaT's have half as many.
_CHUNK_BYTES = 1 << 22
_REFERENCE = r"""\sr\s*=\s*["'][A-Za-z]{1,9}[0-9]{1,18}"""


def check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path}: unpacks to over the limit of 2 GiB; save it as CSV")
        for member in archive.infolist():
            if "worksheets/" in member.filename.lower():
                with archive.open(member) as sheet:
                    columns, rows = _extent(sheet)
                if columns * rows > MAX_CELLS:
                    raise InputError(
                        f"{path}: a sheet reaches to column {columns:,} and row {rows:,}, past the "
                        f"limit of {MAX_CELLS:,} cells; delete stray cells, or save it as CSV"
                    )


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """By the references of its cells. The size that it declares may be wrong."""
    columns, rows, tail = 0, 0, ""
    while chunk := sheet.read(_CHUNK_BYTES):
        text = tail + chunk.decode("ascii", errors="ignore")
        cells = pl.Series([text]).str.extract_all(_REFERENCE)[0]
        names = cells.str.strip_chars_end("0123456789").unique()
        numbers = cells.str.strip_chars_start("".join({*"".join(names)})).cast(pl.Int64)
        columns = max([columns, *map(_column_number, names.str.extract(r"(\w+)$"))])
        rows, tail = max(rows, numbers.max() or 0), text[-64:]
    return columns, rows


def _column_number(letters: str) -> int:
    """
    >>> _column_number("B"), _column_number("XFD")
    (2, 16384)
    """
    return sum((ord(each) - 64) * 26**place for place, each in enumerate(letters.upper()[::-1]))
