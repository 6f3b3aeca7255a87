"""Timetables of attacks: a row for each, with its start, its end and a name."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from loopwarden.base.arrays import NONE
from loopwarden.base.errors import InputError
from loopwarden.core.declarations import Conventions
from loopwarden.historian import dates
from loopwarden.historian.columns import plain
from loopwarden.historian.date_order import Clues, settle
from loopwarden.historian.frames import NamedFrame
from loopwarden.historian.sheets import DAMAGE, read_sheets

_ENDS = {"start": ("start", "starttime", "from", "begin"), "end": ("end", "endtime", "to", "stop")}


class Attack(NamedTuple):
    """One row of a timetable."""

    start: int
    end: int  # Inside it.
    name: str


def read_timetable(path: Path | NamedFrame, conventions: Conventions) -> list[Attack]:
    try:
        for sheet in read_sheets(path, lambda size: None):
            titles, chunks = [plain(title) for title in sheet.titles], list(sheet.chunks)
            break
        else:
            raise InputError(f"{path}: holds no table")
    except DAMAGE as error:
        raise InputError(f"{path}: the file is damaged or truncated") from error
    columns = [
        next((titles.index(each) for each in own if each in titles), NONE) for own in _ENDS.values()
    ]
    if NONE in columns:
        raise InputError(f"{path}: a timetable needs the columns start and end, and may have name")
    if not chunks:
        return []
    cells = pl.concat(chunks).select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
    clues, parsed = Clues(sheet.place), [dates.parse(cells.to_series(each)) for each in columns]
    for column, times in zip(columns, parsed, strict=True):
        clues.note(times.readings, cells.to_series(column), sheet.first_line)
    order = settle([clues], conventions.dates)

    attacks: list[Attack] = []
    for row, texts in enumerate(cells.rows()):
        place = f"{sheet.place}: line {sheet.first_line + row}"
        if not any(char.isdigit() for column in columns for char in texts[column]):
            continue
        ends = []
        for column, times in zip(columns, parsed, strict=True):
            time = times.readings[order, row : row + 1]
            if time[0] == NONE:
                raise InputError(f"{place}: {texts[column]!r} is not a date and time")
            if times.is_local:
                time = dates.to_utc(place, time, np.zeros(1), conventions.time_zone)
            ends.append(int(time[0]))
        if ends[1] < ends[0]:
            raise InputError(f"{place}: the attack ends before it starts")
        name = texts[titles.index("name")] if "name" in titles else ""
        attacks.append(Attack(ends[0], ends[1], name or f"attack {len(attacks) + 1}"))
    return sorted(attacks)
