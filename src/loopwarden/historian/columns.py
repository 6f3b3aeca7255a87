"""What the columns of an export hold, from their titles and their first cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from loopwarden.base.errors import InputError
from loopwarden.historian import dates


def _titles(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_TIME_TITLE = re.compile(
    r"(event|sample|record|local|utc)?(date|time|datetime|timestamp|timestring|tstamp|ts|epoch|t"
    r"|unixtime|zeit|zeitstempel|datum|uhrzeit|fecha|hora|heure|horodatage)(utc|local|s|ms|ns)?"
)
# In order of preference.
_NAMES = _titles(
    "scadatag tagname varname tagpath pointname path tag name point variable item signal sensor "
    "metric tagid"
)
_VALUES = _titles("modbusvalue value varvalue val reading floatvalue intvalue stringvalue vvalue")
_QUALITIES = _titles("quality validity qualitycode dataintegrity opcquality isgood status")
_ROW_NUMBERS = _titles("unnamed0 index indexlevel0 row rownumber num no nr id")
_REMARKS = _titles("remark remarks comment comments note notes annotation annotations description")
_QUALITY_OF = re.compile(r"(?P<tag>.+?)[\s._:/(-]+(quality|validity)\)?", re.IGNORECASE)
_SAMPLED_ROWS = 200


def plain(title: str) -> str:
    """
    >>> plain(" Time_ms "), plain("Timestamp (UTC)")
    ('timems', 'timestamputc')
    """
    return re.sub(r"[\W_]", "", title).lower()


def tag_name(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip("\ufeff\0").strip())


def header_rank(row: Sequence[str]) -> tuple[bool, int]:
    """The header is the first of the rows that rank highest."""
    filled = [cell.strip() for cell in row if cell.strip()]
    words = [cell for cell in filled if not re.fullmatch(r"[-+]?\d[-+\d\s.,:/eETZAPM]*", cell)]
    names_a_time = any(_TIME_TITLE.fullmatch(plain(word)) for word in words)
    has_a_time = any(re.search(r"\d:\d\d|\d[-/.]\d+[-/.]\d", cell) for cell in filled[:2])
    return names_a_time and len(filled) > 1 and not has_a_time, len(words)


@dataclass(frozen=True)
class Group:
    """Columns that share a time. All are given by position."""

    time: tuple[int, ...]  # One column, or a date and a time of day.
    tags: dict[int, str] = field(default_factory=dict)  # In a wide export, a column for each.
    qualities: dict[int, int] = field(default_factory=dict)  # By the column that each is about.
    name: int | None = None  # In a long export.
    values: tuple[int, ...] = ()  # Its value is in the first of these that is filled.


def find_groups(place: str, titles: Sequence[str], cells: pl.DataFrame) -> list[Group]:
    keys = [plain(title) for title in titles]
    head = cells.head(_SAMPLED_ROWS)
    kinds = [
        dates.kind_of(head.to_series(column), bool(_TIME_TITLE.fullmatch(key)))
        for column, key in enumerate(keys)
    ]
    stamps = [column for column, kind in enumerate(kinds) if kind in ("moment", "date")]
    if not stamps:
        raise InputError(
            f"{place}: neither a pcap or pcapng capture nor a historian export: "
            "no column holds dates and times"
        )
    if dates.kind_of(pl.Series([titles[stamps[0]]]), False):
        raise InputError(f"{place}: the first line must name the columns")

    def time_from(column: int) -> tuple[int, ...]:
        clocks = [other for other, kind in enumerate(kinds) if kind == "clock"]
        if kinds[column] == "moment" or not clocks:
            return (column,)
        return column, min(clocks, key=lambda other: abs(other - column - 0.1))

    others = [column for column, kind in enumerate(kinds) if not kind]
    if long := _long(time_from(stamps[0]), keys, others, head):
        return [long]
    others = [column for column in others if keys[column] not in ("", *_ROW_NUMBERS, *_REMARKS)]
    for name, count in Counter(tag_name(titles[column]) for column in others).items():
        if count > 1:
            raise InputError(f"{place}: {count} columns are named {name!r}")
    # Exports of compressed values have a column of times before each column of values.
    starts = [column for column in stamps[1:] if column - 1 in others and column + 1 in others]
    edges = [0, *starts, len(keys)]
    return [
        _wide(time_from(stamp), titles, [column for column in others if first <= column < end])
        for stamp, first, end in zip([stamps[0], *starts], edges, edges[1:], strict=False)
    ]


def _long(
    time: tuple[int, ...], keys: list[str], others: list[int], head: pl.DataFrame
) -> Group | None:
    def titled(wanted: tuple[str, ...]) -> list[int]:
        return [column for key in wanted for column in others if keys[column] == key]

    names, values = titled(_NAMES), titled(_VALUES)
    if not (names and values) and len(others) == 2:
        # Whatever they are called, words beside numbers under times that repeat are tags.
        numbers = [
            head.to_series(column).cast(pl.String).str.contains(r"^\s*[-+]?[\d.,]+\s*$").mean()
            for column in others
        ]
        repeats = head.select(pl.nth(*time)).is_duplicated().mean()
        if numbers[0] == 0 and numbers[1] and repeats and float(str(repeats)) > 0.5:
            names, values = others[:1], others[1:]
    if not (names and values):
        return None
    qualities = dict(zip(values[:1], titled(_QUALITIES), strict=False))
    # The one other thing that a long export can say is which rows are attacks.
    rest = {column: keys[column] for column in others if column not in (names[0], *values)}
    labels = {column: "label" for column, key in rest.items() if is_label(key) or key == "tag"}
    return Group(time, dict(list(labels.items())[:1]), qualities, names[0], tuple(values))


def _wide(time: tuple[int, ...], titles: Sequence[str], columns: list[int]) -> Group:
    tags = {column: tag_name(titles[column]) for column in columns}
    positions = {name: column for column, name in tags.items()}
    qualities = {}
    for column, name in list(tags.items()):
        about = _QUALITY_OF.fullmatch(name)
        if about and about["tag"] in positions:
            qualities[positions[about["tag"]]] = column
        elif plain(name) in ("quality", "validity") and len(columns) == 2:
            qualities[next(other for other in columns if other != column)] = column
        else:
            continue
        del tags[column]
    return Group(time, tags, qualities)


_LABEL = re.compile(
    r"(is)?(anomaly|anomalous|outlier|changepoint|attflag|label|labels|class|groundtruth"
    r"|normalattack|attack(ed|flag|label.*|lable.*|type|id|name|p\d)?)"
)


def is_label(name: str) -> bool:
    """
    >>> is_label("Normal/Attack"), is_label("ATT_FLAG"), is_label("LIT101")
    (True, True, False)
    """
    return bool(_LABEL.fullmatch(plain(name)))
