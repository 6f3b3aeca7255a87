"""Reads each sheet once, into pieces of numbers that wait on disk until their time comes."""

from collections import Counter
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile

import numpy as np
import polars as pl

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.errors import InputError
from loopwarden.core.plant import MAX_TAGS
from loopwarden.historian import dates
from loopwarden.historian.cells import BAD, EMPTY, NUMBER, CellReader, Words, first_floats
from loopwarden.historian.columns import Group, find_groups, plain, tag_name
from loopwarden.historian.date_order import Clues
from loopwarden.historian.sheets import Sheet

MAX_NAME = 1024
_IN_MEMORY_BYTES = 1 << 26
_UNTIMED_SHARE = 0.2  # With more rows whose time cannot be read, it is the wrong kind of file.


class Shelf:
    """Keeps arrays in memory up to a point, then in a file that has no name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115

    def put(self, *arrays: Array) -> int:
        place = self._file.seek(0, 2)
        for array in arrays:
            np.save(self._file, array)
        return place

    def get(self, place: int, count: int) -> list[Array]:
        self._file.seek(place)
        return [np.load(self._file) for _ in range(count)]

    def __del__(self) -> None:
        self._file.close()


@dataclass
class Run:
    """The pieces that one column of times governs, in the order of the file."""

    place: str
    clues: Clues
    is_local: bool = False
    # Where each has its two readings of the times and its names, then its numbers and holds.
    pieces: list[tuple[int, int]] = field(default_factory=list)


class PieceReader:
    """Reads sheets into pieces, and numbers the tags and words of all of them."""

    def __init__(self, decimal: str | None) -> None:
        self.shelf, self.words = Shelf(), Words()
        self.names: dict[str, int] = {}
        self.skipped: Counter[str] = Counter()
        self._decimal, self._context_lines = decimal, 0

    def read(self, sheet: Sheet, context_lines: int = 0) -> list[Run]:
        """The rows among the first `context_lines` are read, but not kept."""
        self._context_lines = context_lines
        cells = CellReader(sheet.place, sheet.delimiter, self._decimal, self.words)
        runs: list[tuple[Group, Run]] = []
        line = sheet.first_line
        for chunk in sheet.chunks:
            if not runs:
                groups = find_groups(sheet.place, sheet.titles, chunk)
                runs = [(group, Run(sheet.place, Clues(sheet.place))) for group in groups]
            _refuse_long_rows(sheet, chunk, line)
            for group, run in runs:
                self._add(sheet, chunk, line, group, run, cells)
            line += chunk.height
        if not any(run.pieces for _, run in runs):
            raise InputError(
                f"{sheet.place}: neither a pcap or pcapng capture nor a historian export: "
                "no row has a time and a value"
            )
        return [run for _, run in runs if run.pieces]

    def _add(
        self,
        sheet: Sheet,
        chunk: pl.DataFrame,
        line: int,
        group: Group,
        run: Run,
        cells: CellReader,
    ) -> None:
        columns = [chunk.to_series(column) for column in group.time]
        spelled = dates.joined(*columns) if len(columns) > 1 else columns[0]
        readings, is_local = dates.parse(spelled)
        is_timed = readings.max(axis=0) != NONE
        if not is_timed.all():
            self._pass_over(sheet, chunk, line, group, columns[0], is_timed)
        run.clues.note(readings, spelled, line)
        run.is_local |= is_local and bool(is_timed.any())
        if group.name is not None:
            names = self._numbers(sheet, chunk.to_series(group.name))
            is_timed &= names != NONE
        if not is_timed.any():
            return
        context = int(np.count_nonzero(is_timed[: max(self._context_lines + 1 - line, 0)]))
        chunk, readings = chunk.filter(is_timed), readings[:, is_timed][:, context:]

        def shelve(tags: Array, values: list[pl.Series], about: list[int]) -> None:
            numbers, holds = _read_columns(cells, values)
            for position, column in enumerate(about):
                if (flags := group.qualities.get(column)) is not None:
                    is_good = cells.is_good(sheet.titles[flags], chunk.to_series(flags))
                    holds[~is_good & (holds[:, position] != EMPTY), position] = BAD
            if readings.size:
                cells_at = self.shelf.put(numbers[context:], holds[context:])
                run.pieces.append((self.shelf.put(readings, tags), cells_at))

        if group.name is not None:
            shelve(
                names[is_timed, None][context:],
                [_long_values(sheet, chunk, group)],
                [group.values[0]],
            )
        if group.tags:
            tags = self._numbers(sheet, pl.Series(list(group.tags.values())))
            shelve(tags[None], [chunk.to_series(column) for column in group.tags], [*group.tags])

    def _numbers(self, sheet: Sheet, names: pl.Series) -> Array:
        """NONE for what is no tag: WinCC marks the stops of its runtime with rows of their own."""
        names = names.cast(pl.String)
        distinct = names.drop_nulls().unique(maintain_order=True)
        numbers = [
            self.names.setdefault(name, len(self.names))
            if name and not name.startswith("$RT_")
            else NONE
            for name in map(tag_name, distinct.head(MAX_TAGS + 1))
        ]
        if len(self.names) > MAX_TAGS or (distinct.str.len_chars() > MAX_NAME).any():
            raise InputError(
                f"{sheet.place}: past the limit of {MAX_TAGS:,} tags, or of {MAX_NAME:,} "
                "characters in a name"
            )
        return names.replace_strict(
            distinct, numbers, default=NONE, return_dtype=pl.Int32
        ).to_numpy()

    def _pass_over(
        self,
        sheet: Sheet,
        chunk: pl.DataFrame,
        line: int,
        group: Group,
        spelled: pl.Series,
        is_timed: Array,
    ) -> None:
        """Empty rows, units and repeated titles are expected. Other rows are counted or refused."""
        rows = np.flatnonzero(~is_timed)
        text = spelled.gather(rows).cast(pl.String).str.strip_chars().fill_null("")
        titles = [title.strip() for title in sheet.titles]
        is_title = (text == titles[group.time[0]]).to_numpy() & (text != "").to_numpy()
        for row in rows[is_title].tolist():
            if [(cell or "").strip() for cell in chunk.row(row)[: len(titles)]] != titles:
                raise InputError(
                    f"{sheet.place}: line {line + row}: other columns start here; "
                    "save each table as a file of its own"
                )
        values = chunk[rows].select(pl.nth(*group.tags, *group.values).cast(pl.String))
        has_value = values.select(pl.any_horizontal(pl.all().str.contains(r"^\s*[-+]?\d")))
        lost = np.flatnonzero(has_value.to_series().fill_null(False).to_numpy() & ~is_title)
        if len(lost) > _UNTIMED_SHARE * chunk.height + 3:
            raise InputError(
                f"{sheet.place}: line {line + rows[lost[0]]}: {text[int(lost[0])]!r} is not a date "
                "and time; write times like 2026-01-05 14:30:00"
            )
        if len(lost):
            self.skipped["rows without a readable time"] += len(lost)


def _refuse_long_rows(sheet: Sheet, chunk: pl.DataFrame, line: int) -> None:
    if chunk.width > len(sheet.titles):
        rows = (chunk.to_series(-1).str.strip_chars() != "").arg_true()
        if len(rows):
            raise InputError(
                f"{sheet.place}: line {line + rows[0]}: more cells than the header has. "
                f"Is there a {sheet.delimiter!r} inside a value?"
            )


def _long_values(sheet: Sheet, chunk: pl.DataFrame, group: Group) -> pl.Series:
    columns = [chunk.to_series(column) for column in group.values]
    if plain(sheet.titles[group.values[0]]) == "modbusvalue":
        return first_floats(columns[0])
    if len(columns) == 1:
        return columns[0]
    filled = (column.cast(pl.String).str.strip_chars().replace("", None) for column in columns)
    return pl.select(pl.coalesce(filled)).to_series()


def _read_columns(cells: CellReader, columns: list[pl.Series]) -> tuple[Array, Array]:
    """By row and column. Columns of one type are read as one, however many there are."""
    shape = len(columns), len(columns[0])
    numbers, holds = np.full(shape, np.nan), np.full(shape, NUMBER, np.int16)
    for dtype in dict.fromkeys(column.dtype for column in columns):
        own = [position for position, column in enumerate(columns) if column.dtype == dtype]
        found = cells.read(pl.concat([columns[position] for position in own], rechunk=True))
        numbers[own], holds[own] = (part.reshape(len(own), -1) for part in found)
    return np.ascontiguousarray(numbers.T), np.ascontiguousarray(holds.T)
