"""Export files and folders of them, read as one stream in order of time.

Files may overlap, hold different tags, run backwards or be sorted by tag. Each is parsed once, and
only the pieces that cover the current stretch of time are in memory.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.errors import InputError
from loopwarden.base.keys import KeyTable
from loopwarden.base.progress import Advance, Progress, unseen
from loopwarden.base.text import counted, listed
from loopwarden.core.declarations import Conventions
from loopwarden.core.plant import Tag
from loopwarden.core.rows import Rows
from loopwarden.core.tables import SAMPLE, Access
from loopwarden.historian import dates
from loopwarden.historian.cells import EMPTY, NUMBER, WORD
from loopwarden.historian.date_order import settle
from loopwarden.historian.frames import NamedFrame
from loopwarden.historian.meanings import Tally
from loopwarden.historian.pieces import PieceReader, Run
from loopwarden.historian.sheets import DAMAGE, Sheet, read_sheets, size_of

BATCH_SAMPLES = 1 << 19
HUGE = 1e30  # Stands for all that is larger, such as the greatest 32-bit float.


class _Piece(NamedTuple):
    start: int
    end: int
    times: int  # Places on the shelf.
    cells: int


class _Open(NamedTuple):
    """What is left of a piece. `tags` is one row for a wide export, one column for a long one."""

    times: Array
    tags: Array
    numbers: Array
    holds: Array

    def split(self, row: int) -> tuple["_Open", "_Open"]:
        return _Open(*(part[:row] for part in self)), _Open(*(part[row:] for part in self))


class Exports:
    """The historian exports among some files. They can be read any number of times."""

    def __init__(
        self,
        files: Sequence[Path | NamedFrame],
        conventions: Conventions,
        progress: Progress = unseen,
        *,
        context_lines: Mapping[Path, int] = {},
        after_change: bool = False,
    ) -> None:
        """The first `context_lines` of a file show how it is written, but give no values.

        With `after_change`, local times in the hour that autumn repeats are of its second run.
        """
        self._context_lines, self._after_change = context_lines, after_change
        self.files: list[Path | NamedFrame] = []
        self.unreadable: dict[Path | NamedFrame, str] = {}
        self.notes: list[str] = []
        self._reader = reader = PieceReader(conventions.decimal)
        advance = progress("Reading", sum(map(size_of, files)))
        runs = [run for path in files for run in self._read(path, advance)]
        if not runs:
            first, *others = self.unreadable.values()
            more = f" ({counted(len(others), 'other file')} cannot be read either)"
            raise InputError(first + more if others else first)
        order, tally = settle([run.clues for run in runs], conventions.dates), Tally()
        pieces = [
            piece for run in runs for piece in self._place(run, order, conventions.time_zone, tally)
        ]
        self._pieces = sorted(pieces, key=lambda piece: piece.start)
        self.size = len(pieces)
        self.span = self._pieces[0].start, max(piece.end for piece in pieces)
        self.row_count = self.value_count = 0
        self.meanings = [
            tally.meaning(tag, name, reader.words.spellings) for name, tag in reader.names.items()
        ]
        self.skipped = Counter(reader.skipped)
        if labels := [each.name for each in self.meanings if each.is_label]:
            self.notes.append(f"Labels, which are not tags: {listed(labels)}")
        if idle := [each.name for each in self.meanings if not (each.is_label or each.is_tag)]:
            self.notes.append(f"Columns without readings or states: {listed(idle)}")
        if conventions.time_zone is None and any(run.is_local for run in runs):
            self.notes.append("Times without a zone are taken as UTC; --time-zone names another")

    def __str__(self) -> str:
        first, *others = self.files
        return f"{first} and {counted(len(others), 'other file')}" if others else str(first)

    def _read(self, path: Path | NamedFrame, advance: Advance) -> list[Run]:
        runs: list[Run] = []
        passed_over: list[str] = []
        context = self._context_lines.get(path, 0) if isinstance(path, Path) else 0

        def attempt(sheet: Sheet) -> None:
            try:
                runs.extend(self._reader.read(sheet, context))
            except InputError as error:
                passed_over.append(str(error))

        try:
            for sheet in read_sheets(path, advance):
                attempt(sheet)
        except InputError as error:
            runs, passed_over = [], [str(error)]
        except DAMAGE as error:
            cause = "the file is damaged or truncated" if isinstance(path, Path) else error
            runs, passed_over = [], [f"{path}: {cause}"]
        except OSError as error:
            runs, passed_over = [], [f"{path}: {error.strerror or error}"]
        if runs:
            self.files.append(path)
            self.notes += passed_over
        else:
            self.unreadable[path] = next(iter(passed_over), f"{path}: holds no table")
        return runs

    def _place(self, run: Run, order: int, zone: str | None, tally: Tally) -> Iterator[_Piece]:
        shelf = self._reader.shelf
        stretches, series = [], []
        for times_at, cells_at in run.pieces:
            readings, tags = shelf.get(times_at, 2)
            stretches.append(readings[order].copy())
            series.append(np.broadcast_to(tags[:, 0], len(readings[order])))
            tally.add(tags, shelf.get(cells_at, 2)[1])
        if run.is_local:
            edges = np.cumsum([len(times) for times in stretches[:-1]], dtype=np.int64)
            utc = dates.to_utc(
                run.place,
                np.concatenate(stretches),
                np.concatenate(series),
                zone,
                self._after_change,
            )
            stretches = np.split(utc, edges)
        for times, (times_at, cells_at) in zip(stretches, run.pieces, strict=True):
            tags = shelf.get(times_at, 2)[1]
            yield _Piece(int(times.min()), int(times.max()), shelf.put(times, tags), cells_at)

    def _open(self, piece: _Piece) -> _Open:
        times, tags = self._reader.shelf.get(piece.times, 2)
        numbers, holds = self._reader.shelf.get(piece.cells, 2)
        whole = _Open(times, np.broadcast_to(tags, holds.shape), numbers, holds)
        if (np.diff(times) >= 0).all():
            return whole
        order = np.argsort(times, kind="stable")
        return _Open(*(part[order] for part in whole))

    def _stretches(self, advance: Advance, most: int) -> Iterator[list[_Open]]:
        """Parts of pieces that together cover one stretch of time after another."""
        waiting, opened = self._pieces[::-1], list[_Open]()
        while waiting or opened:
            share = most // max(len(opened), 1)
            ends = (
                each.times[min(share // each.holds.shape[1], len(each.times) - 1)]
                for each in opened
            )
            end = min(ends, default=NONE)
            if waiting and (not opened or waiting[-1].start <= end):
                opened.append(self._open(waiting.pop()))
                advance(1)
                continue
            halves = [each.split(int(np.searchsorted(each.times, end, "right"))) for each in opened]
            opened = [rest for _, rest in halves if len(rest.times)]
            yield [taken for taken, _ in halves if len(taken.times)]

    def rows(
        self,
        tags: Sequence[Tag],
        advance: Advance = lambda step: None,
        for_learning: bool = False,
        batch_samples: int = BATCH_SAMPLES,
    ) -> Iterator[Rows]:
        """The samples of `tags`. One of bad quality is left out, or is NaN if its tag is held."""
        self.skipped = Counter(self._reader.skipped)
        self.row_count = self.value_count = 0
        positions, states = self._matched(tags)
        is_held = np.array([*(tag.held for tag in tags), False])
        is_foreign = self._is_tag & (positions == NONE)
        ceilings = np.array([*(tag.ceiling or np.inf for tag in tags), np.inf])
        codes = {code for tag in tags for code in tag.missing}
        users = {code: np.array([*(code in tag.missing for tag in tags), False]) for code in codes}
        for parts in self._stretches(advance, batch_samples):
            times, records, columns, numbers, holds = self._flattened(parts)
            is_attack = np.zeros(len(times), bool)
            for column, meaning in enumerate(self.meanings if for_learning else ()):
                if meaning.is_label:
                    own = np.flatnonzero(columns == column)
                    is_attack[records[own[meaning.marks_attack(numbers[own], holds[own])]]] = True
            numbers[holds != NUMBER] = np.nan
            worded = np.flatnonzero(holds >= WORD)
            numbers[worded] = states.values[states.table.find(columns[worded], holds[worded])]
            found = positions[columns]
            for code, is_user in users.items():
                numbers[(np.clip(numbers, -HUGE, HUGE) == code) & is_user[found]] = np.nan
            self.row_count += len(times)
            self.value_count += int(np.count_nonzero((is_foreign | (positions != NONE))[columns]))
            is_bad = np.isnan(numbers) & (found != NONE)
            self._count("values of bad quality, or words in place of numbers", is_bad)
            self._count("values of tags that the model does not know", is_foreign[columns])
            if for_learning and (ceilings < np.inf).any():
                is_glitch = np.abs(numbers) > ceilings[found]
                self._count("lone readings far beyond all others", is_glitch)
                numbers[is_glitch] = np.nan
            if is_attack.any():
                self._count("rows labelled as attack", is_attack)
                numbers[is_attack[records]] = np.nan
            kept = np.flatnonzero((found != NONE) & (~np.isnan(numbers) | is_held[found]))
            if len(kept):
                yield as_rows(times, records[kept], found[kept], numbers[kept])

    def _count(self, cause: str, marks: Array) -> None:
        if count := int(np.count_nonzero(marks)):
            self.skipped[cause] += count

    def _matched(self, tags: Sequence[Tag]) -> tuple[Array, "_States"]:
        """For each column the position of its tag, and the numbers of the words in it."""
        by_name = {tag.name.casefold(): position for position, tag in enumerate(tags)}
        by_name |= {tag.name: position for position, tag in enumerate(tags)}
        positions = np.full(len(self.meanings), NONE)
        states: dict[tuple[int, int], int] = {}
        for column, each in enumerate(self.meanings):
            position = by_name.get(each.name, by_name.get(each.name.casefold()))
            if position is not None and not each.is_label:
                positions[column] = position
                known = each.states(tags[position].states)
                known = {word.casefold(): state for word, state in known.items()}
                for word, code in each.words.items():
                    if word.casefold() in known:
                        states[column, code] = known[word.casefold()]
        table = KeyTable.of(np.array(list(states), np.int64).reshape(-1, 2))
        return positions, _States(table, np.array([*states.values(), np.nan]))

    def _flattened(self, parts: Iterable[_Open]) -> tuple[Array, Array, Array, Array, Array]:
        """The distinct times, then a list of the cells in order of time and column."""
        parts = list(parts)
        times = np.unique(np.concatenate([part.times for part in parts]))
        cells = []
        for part in parts:
            records = np.repeat(np.searchsorted(times, part.times), part.holds.shape[1])
            flat = records, part.tags.ravel(), part.numbers.ravel(), part.holds.ravel()
            is_filled = flat[-1] != EMPTY
            cells.append(flat if is_filled.all() else tuple(each[is_filled] for each in flat))
        records, columns, numbers, holds = map(np.concatenate, zip(*cells, strict=True))
        keys = records * len(self.meanings) + columns
        if (np.diff(keys) <= 0).any():
            order = np.argsort(keys, kind="stable")
            is_copy = (np.diff(keys[order]) == 0) & (np.diff(holds[order]) == 0)
            is_copy &= (np.diff(numbers[order]) == 0) | (holds[order[1:]] != NUMBER)
            self._count("values that are given twice", is_copy & self._is_tag[columns[order[1:]]])
            order = order[np.append(True, ~is_copy)]
            return times, records[order], columns[order], numbers[order], holds[order]
        return times, records, columns, numbers, holds

    @cached_property
    def _is_tag(self) -> Array:
        return np.array([each.is_tag for each in self.meanings], bool)


class _States(NamedTuple):
    table: KeyTable  # Of a column and a word.
    values: Array  # The last, which is that of NONE, is NaN.


def as_rows(times: Array, records: Array, tags: Array, values: Array) -> Rows:
    is_first = np.append(True, records[1:] != records[:-1])
    samples = np.empty(len(records), SAMPLE)
    samples["record"], samples["tag"] = np.cumsum(is_first) - 1, tags
    samples["value"], samples["access"] = values, Access.READ
    return Rows(times[records[is_first]], samples)
