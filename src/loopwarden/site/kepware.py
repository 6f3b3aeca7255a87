"""Register maps, as Kepware's Modbus drivers export them and as spreadsheets save them again."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from loopwarden.base.delimited import HEAD_ROWS, find_header
from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text
from loopwarden.base.records import explain
from loopwarden.core.location import Location, ValueType
from loopwarden.core.plant import MAX_TAGS
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Encoding
from loopwarden.site.file import MAX_FILE_BYTES, DeclaredTag, Site, read_site

_TYPES: dict[str, ValueType] = {
    "boolean": "bool",
    "word": "uint16",
    "short": "int16",
    "dword": "uint32",
    "long": "int32",
    "float": "float32",
    "double": "float64",
}
# These have no reading as one number here. Their registers are watched under their addresses.
_UNREAD_TYPES = ("string", "bcd", "lbcd", "date", "char", "byte", "llong", "qword")
_REQUIRED_COLUMNS = {"tagname", "address", "datatype"}
_SCALING_COLUMNS = ("Raw Low", "Raw High", "Scaled Low", "Scaled High")
_ADDRESS = re.compile(r"(?P<reference>\d+)(\.(?P<bit>\d+))?\s*(?P<shape>(\[\d{1,4}\]){0,2})")
_MAX_ARRAY = 2000  # The most that one Modbus request can read.


def load_site(path: Path | None) -> Site:
    """The site file at `path`, with the tags of its register maps filled in."""
    if path is None:
        return Site()
    site = read_site(path)
    devices, room = [], MAX_TAGS
    for device in site.device:
        own = {tag.name for tag in device.tag}
        name = device.register_map
        mapped = read_register_map(path.parent / name, room) if name else []
        room -= len(mapped)
        tags = (*device.tag, *(tag for tag in mapped if tag.name not in own))
        devices.append(device.model_copy(update={"tag": tags}))
        try:
            devices[-1].check_unit()
        except ValueError as error:
            raise InputError(f"{path}: device {device.address}: {error}") from error
    return site.model_copy(update={"device": tuple(devices)})


def read_register_map(path: Path, room: int = MAX_TAGS) -> list[DeclaredTag]:
    tags: dict[str, DeclaredTag] = {}
    rows = _rows(path)
    limits = _Limits((row for _, row in rows))
    for line, row in rows:
        try:
            for tag in _tags(row, limits):
                if tags.setdefault(tag.name, tag) != tag:
                    raise ValueError(f"the name {tag.name!r} is given to two different tags")
                if (room := room - 1) < 0:
                    raise ValueError(f"the maps are past the limit of {MAX_TAGS:,} tags")
        except ValidationError as error:
            raise InputError(f"{path}: line {line}: {explain(error)}") from error
        except ValueError as error:
            raise InputError(f"{path}: line {line}: {error}") from error
    return list(tags.values())


def _column(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower()


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """The rows after the header, wherever that is, by line and column."""
    lines = io.StringIO(read_text(path, MAX_FILE_BYTES)).readlines()
    found = find_header(lines[:HEAD_ROWS], lambda row: ({*map(_column, row)} >= _REQUIRED_COLUMNS,))
    header, rows = list(map(_column, found.titles)), []
    if not set(header) >= _REQUIRED_COLUMNS:
        raise InputError(f"{path}: no header with the columns Tag Name, Address and Data Type")
    reader = csv.reader(lines[found.line :], delimiter=found.delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            row = dict(zip(header, map(str.strip, cells), strict=False))
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error("more cells than the header has")
            # Anything else is an empty row, a heading, a total or the header again.
            is_tag = row.get("address") or row.get("datatype")
            if is_tag and _column(row.get("address", "")) != "address":
                rows.append((found.line + reader.line_num, row))
    except csv.Error as error:
        raise InputError(f"{path}: line {found.line + reader.line_num}: {error}") from error
    return rows


def _tags(row: dict[str, str], limits: "_Limits") -> Iterator[DeclaredTag]:
    type_name = row.get("datatype", "").lower().removesuffix("array").strip()
    if type_name in _UNREAD_TYPES:
        return
    if type_name not in (*_TYPES, "default"):
        raise ValueError(f"unknown data type {row.get('datatype', '')!r}")
    place = _ADDRESS.fullmatch(row.get("address", ""))
    if place is None:
        raise ValueError(f"the address {row.get('address', '')!r} is not like 40001 or 40001.3")
    reference, bit = place["reference"], place["bit"]
    if type_name == "boolean" and bit is None:
        reference = reference.zfill(5)  # A spreadsheet drops the zeros in front of a coil.
    first = Location.model_validate(registry.locate({"reference": reference}))
    space = registry.space_of(first)
    is_bit = space.encoding == Encoding.BITS or bit is not None
    value_type = _TYPES.get(type_name, "bool" if is_bit else "uint16")
    if (
        bit is not None
        and int(bit) == 0
        and (value_type != "bool" or space.encoding == Encoding.BITS)
    ):
        bit = None  # 40001.0, from a column that was formatted as numbers.
    count = math.prod(int(size) for size in re.findall(r"\d+", place["shape"]))
    if count > _MAX_ARRAY:
        raise ValueError(f"an array may have at most {_MAX_ARRAY} elements")
    scale, offset = _scaling(row, limits)
    name = row.get("tagname", "")
    for element in range(count):
        yield DeclaredTag(
            name=f"{name}[{element}]" if place["shape"] else name,
            protocol=first.protocol,
            table=first.table,
            address=first.address + element * space.size_of(value_type),
            type=value_type,
            bit=None if bit is None else int(bit),
            scale=scale,
            offset=offset,
            units=row.get("engunits", ""),
        )


def _scaling(row: dict[str, str], limits: "_Limits") -> tuple[float, float]:
    cells = {title: row.get(_column(title), "") for title in _SCALING_COLUMNS}
    method = row.get("scaling", "linear" if any(cells.values()) else "").lower()
    if method in ("", "none"):
        return 1.0, 0.0
    if method != "linear":
        raise ValueError(
            f"{row['scaling']} scaling is not supported; clear that cell to watch the raw value"
        )
    raw_low, raw_high, low, high = (limits.read(title, cell) for title, cell in cells.items())
    if raw_low == raw_high:
        raise ValueError("Raw Low and Raw High are the same")
    scale = (high - low) / (raw_high - raw_low)
    sign = -1 if row.get("negatevalue", "").lower() in ("1", "true", "yes") else 1
    return sign * scale, sign * (low - raw_low * scale)


class _Limits:
    """The numbers in a map's columns of scaling."""

    def __init__(self, rows: Iterable[dict[str, str]]) -> None:
        import polars as pl

        from loopwarden.base.decimals import is_doubtful, read_numbers

        columns = list(map(_column, _SCALING_COLUMNS))
        distinct = {row.get(column, ""): None for row in rows for column in columns}
        cells = pl.Series(list(distinct), dtype=pl.String)
        # Such a map is typed by many hands, so each cell speaks for itself.
        has_commas = cells.str.contains(r",\d*$|\.\d+\.") & ~cells.str.contains(r",\d+,")
        numbers = read_numbers(cells, True).zip_with(has_commas, read_numbers(cells, False))
        self._numbers: dict[str, float | None] = dict(zip(cells, numbers, strict=True))
        self._doubtful = set(cells.filter(is_doubtful(cells)))

    def read(self, title: str, cell: str) -> float:
        if cell in self._doubtful:
            raise ValueError(
                f"{title} {cell!r} could have a decimal mark or a thousands separator; "
                "write it without the separator, or with one more decimal"
            )
        if (number := self._numbers[cell]) is None:
            raise ValueError(f"{title} {cell!r} is not a number")
        return number
