"""Files to sheets: a header, and the cells under it a chunk at a time. Formats go by content."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import polars as pl

from loopwarden.base.delimited import HEAD_ROWS, find_header, header_row
from loopwarden.base.errors import InputError
from loopwarden.base.files import encoding_of
from loopwarden.base.progress import Advance
from loopwarden.core.plant import MAX_TAGS
from loopwarden.historian.columns import header_rank
from loopwarden.historian.frames import NamedFrame

CHUNK_CELLS = 1 << 21
MAX_LINE = 64 * MAX_TAGS  # Characters.
MAX_COLUMNS = 1 << 16  # A time, a value and a quality for each tag of a large works.
_CHUNK_CHARACTERS = 1 << 24
_HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Sheet:
    """One table of a file: its titles, and the cells under them a chunk at a time."""

    place: str  # For messages.
    titles: list[str]
    first_line: int  # The number of the line under the titles.
    chunks: Iterator[pl.DataFrame]
    delimiter: str = ""

    def __post_init__(self) -> None:
        if len(self.titles) > MAX_COLUMNS:
            raise InputError(
                f"{self.place}: more columns than the limit of {MAX_COLUMNS:,}; split it, or "
                "export a row for each value"
            )


def size_of(path: Path | NamedFrame) -> int:
    """As much as `read_sheets` advances."""
    return path.stat().st_size if isinstance(path, Path) else 0


def read_sheets(path: Path | NamedFrame, advance: Advance) -> Iterator[Sheet]:
    """Each sheet must be read before the next is asked for."""
    if isinstance(path, NamedFrame):
        yield frame_sheet(path.name, path.cells)
        return
    with path.open("rb") as file:
        magic = file.peek()[:4]
        if not magic:
            raise InputError(f"{path}: the file is empty")
        if magic == b"PAR1":
            yield frame_sheet(str(path), pl.scan_parquet(path, glob=False))
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield from _workbook(path, is_zip=magic.startswith(b"PK"))
        else:
            yield _text_sheet(path, file, advance)
            return
        advance(path.stat().st_size)


def frame_sheet(place: str, frame: pl.LazyFrame) -> Sheet:
    titles = frame.collect_schema().names()
    rows = max(CHUNK_CELLS // max(len(titles), 1), 1)
    total = frame.select(pl.len()).collect().item()
    chunks = (frame.slice(first, rows).collect() for first in range(0, total, rows))
    return Sheet(place, titles, 1, chunks)


def _workbook(path: Path, is_zip: bool) -> Iterator[Sheet]:
    import zipfile

    import fastexcel

    from loopwarden.historian.workbooks import check_size

    try:
        if is_zip:
            check_size(path)
        # As bytes, or the library would go by the file's name.
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            if cells.height:
                head = [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]
                header = header_row(head, header_rank)
                place = f"{path}: sheet {name!r}"
                body = frame_sheet(place, cells.slice(header + 1).lazy())
                yield Sheet(place, head[header], header + 2, body.chunks)
    except (zipfile.BadZipFile, RuntimeError, fastexcel.FastExcelError) as error:
        raise InputError(f"{path}: not a workbook, or a damaged one") from error


def _text_sheet(path: Path, file: io.BufferedReader, advance: Advance) -> Sheet:
    stream = cast(BinaryIO, gzip.GzipFile(fileobj=file) if file.peek()[:2] == b"\x1f\x8b" else file)
    encoding = encoding_of(stream.read(_HEAD_BYTES))
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding, errors="replace")
    lines = list(islice(iter(lambda: _line(path, text), ""), HEAD_ROWS))
    delimiter, titles, line = find_header(lines, header_rank)

    def chunks() -> Iterator[pl.DataFrame]:
        block, reported = "".join(lines[line:]), 0
        while block := block + text.read(_CHUNK_CHARACTERS) + _line(path, text):
            # A quoted cell may span lines.
            for _ in range(HEAD_ROWS):
                if block.count('"') % 2 == 0 or not (more := _line(path, text)):
                    break
                block += more
            yield _parse(path, block, delimiter, len(titles))
            advance(file.tell() - reported)
            block, reported = "", file.tell()

    return Sheet(str(path), titles, line + 1, chunks(), delimiter)


def _line(path: Path, text: TextIO) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE:,} characters")
    return line


def _parse(path: Path, block: str, delimiter: str, width: int) -> pl.DataFrame:
    """With one column more than the header has, to show rows that are too long."""
    if '"' in block:
        block = re.sub(rf'(?<={re.escape(delimiter)}) +"', '"', block)
    titles = delimiter.join(map(str, range(width + 1)))
    try:
        return pl.read_csv(
            f"{titles}\n{block}".encode(),
            separator=delimiter,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.ComputeError as error:
        raise InputError(f"{path}: a quotation mark is not closed, or is out of place") from error


# What the libraries raise on damaged bytes.
DAMAGE = (
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)
