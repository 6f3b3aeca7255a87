"""Where a tag's value lies, in terms that hold for every protocol."""

from typing import Annotated, Literal, get_args

from pydantic import Field, FiniteFloat

from loopwarden.base.records import Record
from loopwarden.core.tables import TYPE_BYTES, Type

ValueType = Literal[
    "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32",
    "float64",
]  # fmt: skip
WordOrder = Literal["high_first", "low_first"]
WORDS: dict[ValueType, int] = {
    name: (int(TYPE_BYTES[Type[name.upper()]]) + 1) // 2 for name in get_args(ValueType)
}
Unit = Annotated[int, Field(ge=0, le=0xFFFF)]


class Location(Record):
    """Where a value lies in a controller, and how to read it. Its protocol gives this a meaning."""

    protocol: str  # Its name in the registry. Empty for the column of an export.
    table: str  # The name of one of that protocol's address spaces.
    address: Annotated[int, Field(ge=0, lt=1 << 31)]  # As on the wire, from 0.
    path: str = ""  # The name of its area, in a space whose areas have names.
    type: ValueType = "uint16"
    bit: Annotated[int, Field(ge=0, lt=64)] | None = None
    scale: FiniteFloat = 1.0
    offset: FiniteFloat = 0.0
    unit: Unit | None = None  # The number of its area, in other spaces.
    word_order: WordOrder | None = None


COLUMN = Location(protocol="", table="column", address=0, type="float64")
