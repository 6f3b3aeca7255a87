"""Timed events as CSV: a `time` and a `label` on each row. A row without a label only asks."""

import re
from collections.abc import Sequence
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from loopwarden.base.decimals import has_decimal_commas, read_numbers
from loopwarden.base.delimited import HEAD_ROWS, find_header
from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text, replacing
from loopwarden.markov.events import Events
from loopwarden.markov.formats.source import errors_in
from loopwarden.markov.model import SILENT, Model

# Some twenty million events, which are held in memory at once.
MAX_EVENT_BYTES = 512 << 20


_TIME_NAMES, _LABEL_NAMES = ("time", "timestamp", "t"), ("label", "event")


def read_events(path: str | PathLike[str], model: Model) -> Events:
    path = Path(path)
    text = read_text(path, MAX_EVENT_BYTES)
    with errors_in(path):
        rows, separator = _rows(text)
        codes = {label: code for code, label in enumerate(model.labels)} | {"": SILENT}
        labels = rows["label"].replace_strict(codes, default=None, return_dtype=pl.Int32)
        _refuse(rows, labels.is_null(), "label", "unknown label {}; no jump of the model bears it")
        return Events(_times(rows, separator), labels.to_numpy(), rows["line"].to_numpy())


def write_events(events: Events, model: Model, path: str | PathLike[str]) -> None:
    with replacing(Path(path)) as file:
        pl.DataFrame({"time": events.times, "label": label_column(events, model)}).write_csv(file)


def label_column(events: Events, model: Model) -> pl.Series:
    # SILENT is -1, which picks the null at the end.
    return pl.Series([*model.labels, None], dtype=pl.String).gather(events.labels)


def _rows(text: str) -> tuple[pl.DataFrame, str]:
    """The columns line, time and label as text, without blank rows, and the separator."""
    header, separator, names = _header(text)
    columns = [f"column {position}" for position in range(len(names))]
    try:
        table = pl.read_csv(
            text.encode(),
            has_header=False,
            skip_lines=header - 1,
            separator=separator,
            schema=dict.fromkeys([*columns, "surplus"], pl.String),
            missing_columns="insert",
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError("not valid CSV; look for a quotation mark that is never closed") from error
    time, label = (columns[_position(names, wanted)] for wanted in (_TIME_NAMES, _LABEL_NAMES))
    rows = (
        table.select(time=time, label=label, surplus="surplus")
        .select(pl.all().str.strip_chars().fill_null(""))
        .with_row_index("line", offset=header)[1:]
        .filter((pl.col("time") != "") | (pl.col("label") != ""))
    )
    _refuse(rows, rows["surplus"] != "", "surplus", "more fields than the header has: {}")
    return rows, separator


def _header(text: str) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names."""
    lines = islice(re.finditer(r"^.{0,10000}", text, re.MULTILINE), HEAD_ROWS)
    header = find_header([line[0] for line in lines], lambda row: (_names_both(row),))
    if not _names_both(header.titles):
        raise InputError("there is no header that names both columns: time,label")
    return header.line, header.delimiter, _names(header.titles)


def _names(titles: Sequence[str]) -> list[str]:
    """A unit may follow a name, as in "time (s)"."""
    return [re.sub(r"\s*[(\[].*", "", title).strip().lower() for title in titles]


def _names_both(titles: Sequence[str]) -> bool:
    names = set(_names(titles))
    return not (names.isdisjoint(_TIME_NAMES) or names.isdisjoint(_LABEL_NAMES))


def _position(names: list[str], wanted: tuple[str, ...]) -> int:
    name = next(name for name in wanted if name in names)
    if names.count(name) > 1:
        raise InputError(f"the header has two columns named {name!r}")
    return names.index(name)


def _times(rows: pl.DataFrame, separator: str) -> np.ndarray:
    written = rows["time"]
    if separator != "," and written.str.contains(",", literal=True).any():
        mixed = written.str.contains(".", literal=True)
        _refuse(rows, mixed, "time", "the time {} has a point where others have a decimal comma")
        if has_decimal_commas(written, separator) is None:
            doubtful = written.str.contains(",", literal=True)
            _refuse(rows, doubtful, "time", "the comma in {} may mark decimals or thousands")
        times = read_numbers(written.str.replace("%", "?"), has_commas=True)
    else:
        times = written.cast(pl.Float64, strict=False)
    unreadable = ~times.is_finite().fill_null(False)
    _refuse(
        rows, unreadable, "time", "the time {} is not a number, in the unit of the model's rates"
    )
    return times.to_numpy()


def _refuse(rows: pl.DataFrame, faulty: pl.Series, column: str, message: str) -> None:
    if faulty.any():
        row = rows.filter(faulty).row(0, named=True)
        raise InputError(f"line {row['line']}: {message.format(repr(row[column][:40]))}")
