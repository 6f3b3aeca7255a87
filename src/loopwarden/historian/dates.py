"""Dates and times as exports spell them.

Whether 03/04 is in March or in April may only show much later, so both readings are kept until
every file has been read.
"""

import calendar
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.errors import InputError
from loopwarden.base.times import SECOND, moment

DAY_FIRST, MONTH_FIRST = 0, 1
DAY = 86_400 * SECOND

_DATE = (
    r"(?:[a-z]{3,9},? +)??"  # A weekday.
    r"(?:(?P<y1>\d{4})[-/. ](?P<m1>\d{1,2}|[a-z]{3,9})[-/. ](?P<d1>\d{1,2})"
    r"|(?P<y2>(?:19|20)\d\d)(?P<m2>\d\d)(?P<d2>\d\d)"
    r"|(?P<d3>\d{1,2})\.?[-/ ]?(?P<m3>[a-z]{3,9})[-/ .,]*(?P<y3>\d{4}|\d\d)"
    r"|(?P<m4>[a-z]{3,9})\.? +(?P<d4>\d{1,2})(?:st|nd|rd|th)?,? +(?P<y4>\d{4})"
    r"|(?P<a>\d{1,2})(?P<mark>[-/.]) ?(?P<b>\d{1,2})[-/.] ?(?P<y5>\d{4}|\d\d))"
)
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)"
    r"(?:[.,:](?P<fraction>\d+))?)?)?\s*(?P<half>[ap])?\.?m?\.?"
)
_OFFSET = r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_MOMENT = rf"^{_DATE}(?:(?:t|_|,?\s+|-)?{_CLOCK}{_OFFSET})?$"
# A spreadsheet keeps a time of day as one on the day before its first.
_NO_DAY = r"^1899-12-3[01][ t]"
_ONLY_CLOCK = r"^\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|[-+]\d\d:?\d\d)?$"
_MIDNIGHT = r"[ t]00:00:00(\.0+)?$"
_MONTHS = {name.lower(): str(number) for number, name in enumerate(calendar.month_abbr) if name}
_FIRST_YEAR, _LAST_YEAR, _CENTURY_TURNS = 1970, 2105, 70
_SERIAL_DAYS, _SERIAL_EPOCH = (25_600, 75_000), 25_569  # A spreadsheet counts days from 1900.
_EPOCH_SECONDS = (1e8, 4.2e9)


class Times(NamedTuple):
    """A column of times, in each of the ways in which it could be read."""

    readings: Array  # By order of day and month, then by row. NONE where there is no such time.
    is_local: bool  # They name no offset from UTC.


def _text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()


def kind_of(cells: pl.Series, titled_as_time: bool) -> Literal["moment", "date", "clock", ""]:
    """What most of some cells hold. Plain numbers count only under the title of a time."""
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return ""
    text = _text(cells).filter(cells.is_not_null())
    text = text.filter(text != "")
    most = len(text) / 2
    if not titled_as_time:
        text = text.filter(text.str.contains(r"\d[-/:]\d|\d\.\d+\.\d|\d[- ]?[a-z]{3}|[a-z] \d"))
    if not len(text):
        return ""
    if text.str.replace(_NO_DAY, "").str.contains(_ONLY_CLOCK).sum() > most:
        return "clock"
    known = parse(text).readings.max(axis=0)
    known = known[known != NONE]
    if len(known) <= most:
        return ""
    return "moment" if (known % DAY).any() else "date"


def joined(date: pl.Series, clock: pl.Series) -> pl.Series:
    return _text(date).str.replace(_MIDNIGHT, "") + " " + _text(clock).str.replace(_NO_DAY, "")


def parse(cells: pl.Series) -> Times:
    if isinstance(cells.dtype, pl.Datetime):
        is_usable = cells.dt.year().is_between(_FIRST_YEAR, _LAST_YEAR)
        times = pl.select(pl.when(is_usable).then(cells)).to_series().dt.epoch("ns")
        return Times(np.tile(times.fill_null(NONE).to_numpy(), (2, 1)), not cells.dtype.time_zone)
    # A long export repeats each time for every tag.
    runs = cells.rle().struct.unnest()
    text = _text(runs["value"])
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    counted = _counted(text, numbers)
    if (counted != NONE).any():
        is_epoch = bool((numbers > _SERIAL_DAYS[1]).any())
        return Times(np.tile(np.repeat(counted, runs["len"]), (2, 1)), not is_epoch)
    readings, is_local = _spelled(text)
    return Times(np.repeat(readings, runs["len"], axis=1), is_local)


def _counted(text: pl.Series, numbers: pl.Series) -> Array:
    """Days as a spreadsheet counts them, or seconds since 1970 or a thousandth of them or less."""
    values, whole = numbers.to_numpy(), text.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
    times = np.full(len(values), NONE)
    rows = (_SERIAL_DAYS[0] <= values) & (values <= _SERIAL_DAYS[1])
    times[rows] = np.rint((values[rows] - _SERIAL_EPOCH) * 86_400e3).astype(np.int64) * 1_000_000
    for per_second in (1, 1_000, 1_000_000, SECOND):
        seconds = values / per_second
        rows = (_EPOCH_SECONDS[0] <= seconds) & (seconds <= _EPOCH_SECONDS[1])
        fractional = np.rint(seconds[rows] * 1e6).astype(np.int64) * 1000
        times[rows] = np.where(whole[rows], whole[rows] * (SECOND // per_second), fractional)
    return times


def _spelled(text: pl.Series) -> Times:
    parts = text.str.extract_groups(_MOMENT).struct.unnest()

    def number(*names: str) -> pl.Expr:
        return pl.coalesce(names).cast(pl.Int64, strict=False)

    year = number("y1", "y2", "y3", "y4", "y5")
    year += pl.when(year < _CENTURY_TURNS).then(2000).when(year < 100).then(1900).otherwise(0)
    month = pl.coalesce("m1", "m2", "m3", "m4").str.head(3).replace(_MONTHS)
    hour, minute, second = (number(name).fill_null(0) for name in ("hour", "minute", "second"))
    is_valid = (hour <= 24) & (minute < 60) & (second <= 60)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12)
    hour += pl.col("half").eq_missing("p") * 12
    offset = number("hours").fill_null(0) * 60 + number("minutes").fill_null(0)
    offset *= 1 - 2 * pl.col("sign").eq_missing("-").cast(pl.Int64)
    fraction = pl.col("fraction").str.pad_end(9, "0").str.head(9).cast(pl.Int64).fill_null(0)
    table = parts.select(
        year=pl.when(is_valid & year.is_between(_FIRST_YEAR, _LAST_YEAR)).then(year),
        month=month.cast(pl.Int64, strict=False),
        day=number("d1", "d2", "d3", "d4"),
        first=number("a"),
        second=number("b"),
        # Nobody writes the month first with dots.
        dotted=pl.col("mark").eq_missing(".").cast(pl.Int64),
        clock=((hour * 60 + minute - offset) * 60 + second) * SECOND + fraction,
    )
    years, months, days, first, later, dotted, clock = table.fill_null(0).to_numpy().T
    day_first = _since_1970(years, months + later, days + first, clock)
    month_first = _since_1970(years, months + first, days + later, clock)
    is_local = not parts.select(pl.coalesce("utc", "sign").is_not_null().any()).item()
    return Times(np.stack([day_first, np.where(dotted, day_first, month_first)]), is_local)


def _since_1970(years: Array, months: Array, days: Array, clock: Array) -> Array:
    month = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    date = month.astype("datetime64[D]") + (days - 1)
    exists = (years > 0) & (months >= 1) & (months <= 12) & (date.astype("datetime64[M]") == month)
    return np.where(exists, date.astype(np.int64) * DAY + clock, NONE)


def to_utc(
    place: str, local: Array, series: Array, zone: str | None, after_change: bool = False
) -> Array:
    """Local times in the order of a file. Each of `series` runs one way through a clock change."""
    if zone is None:
        _refuse_repeated_hour(place, local, series)
        return local
    clock = pl.Series(local).cast(pl.Datetime("ns")).dt

    def placed(choice: Literal["earliest", "latest"]) -> Array:
        times = clock.replace_time_zone(zone, ambiguous=choice, non_existent="null")
        return times.dt.epoch("ns").fill_null(NONE).to_numpy()

    early, late = placed("earliest"), placed("latest")
    if NONE in early:
        skipped = moment(local[early == NONE][0])
        raise InputError(
            f"{place}: the clocks of {zone} skipped {skipped:%Y-%m-%d %H:%M}; "
            "is the export in UTC, or in another time zone?"
        )
    if after_change:
        return late
    times, rows = early.copy(), np.flatnonzero(early != late)
    if len(rows) and np.sign(np.diff(local)).sum() < 0:  # The newest row comes first.
        rows = rows[::-1]
    turned: set[tuple[int, int]] = set()
    latest: dict[tuple[int, int], int] = {}
    for row, time, one in zip(rows, local[rows].tolist(), series[rows].tolist(), strict=True):
        night = one, time // DAY
        # A time that merely repeats is the second of two only if it is the hour's first.
        is_first = time % (3600 * SECOND) == 0
        if time < latest.get(night, NONE) + is_first:
            turned.add(night)
        latest[night] = time
        if night in turned:
            times[row] = late[row]
    return times


def _refuse_repeated_hour(place: str, local: Array, series: Array) -> None:
    """Sorting would shuffle the two hours of a night on which the clocks went back."""
    steps = np.diff(local)
    if not (steps < 0).any():
        return
    order = np.argsort(series, kind="stable")
    times, series = local[order], series[order]
    steps = np.diff(times) * (np.diff(series) == 0)
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        times, series = times[::-1], series[::-1]
        steps = -steps[::-1]
    back = np.flatnonzero(steps < 0)
    # A file that is simply out of order steps back all the time.
    if 10 * (len(back) - 1) > len(steps):
        return
    for row in back[(-steps[back] >= 1200 * SECOND) & (-steps[back] < 3600 * SECOND)][:1000]:
        before, after = moment(times[row]), moment(times[row + 1])
        if after.hour == before.hour <= 3 and after.isoweekday() == 7:
            raise InputError(
                f"{place}: the time goes back from {before:%Y-%m-%d %H:%M} to {after:%H:%M}, as "
                "when summer time ends; name the time zone with --time-zone, such as Europe/Berlin"
            )
