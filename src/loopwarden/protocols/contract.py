"""All that the rest of Loopwarden may know of a protocol.

A protocol is one instance of a subclass of `Protocol`, given to `registry.register`. The methods
here suit a protocol whose values have a unit, a table and a number, as those of Modbus do. One
whose values have names overrides more of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.core.hosts import Hosts
from loopwarden.core.location import WORDS, Location, ValueType
from loopwarden.core.plant import IoStream
from loopwarden.core.tables import TYPE_BYTES, Action, Batch, Transport, Type


class Encoding(IntEnum):
    """What each address of a space holds, and so how its tags are found."""

    BITS = 0  # One bit, in a word of its own.
    REGISTERS = 1  # One word. Longer numbers and their types have to be inferred.
    POINTS = 2  # A value of the span's type, a byte in each word, the lowest first.
    BYTES = 3  # One byte of a structure, whose fields have to be inferred.


class Space(NamedTuple):
    """An address space, such as the holding registers of Modbus."""

    id: int  # Below 128, and unique among all protocols. Models store it, so it never changes.
    name: str  # As in site files and the names of tags.
    noun: str  # As in sentences.
    encoding: Encoding
    is_named: bool = False  # Its areas have paths. Otherwise they are numbered units.
    is_writable: bool = True
    is_io: bool = False  # Its areas are I/O streams.
    is_on_change: bool = False  # Values are sent when they change, and stand until then.

    def size_of(self, value_type: ValueType) -> int:
        """The number of addresses that a value takes."""
        if self.encoding == Encoding.BYTES:
            return int(TYPE_BYTES[Type[value_type.upper()]])
        return WORDS[value_type] if self.encoding == Encoding.REGISTERS else 1


class IoSignature(NamedTuple):
    """How to recognise the datagrams of a protocol's I/O streams."""

    port: int  # At either end.
    pattern: str  # How each starts, in hexadecimal, with `..` for any byte.


class Walk(NamedTuple):
    """Reading many things of one sort, which comes to the same as an operation."""

    action: Action
    least: int  # Fewer than this are ordinary.
    things: str
    target: int  # The protocol's own number for that sort.


class Place(NamedTuple):
    """What an area is called."""

    path: str = ""
    is_array: bool = False  # It was asked for with an index.
    unit: int | None = None  # In place of a path.


class Directory:
    """Watches a capture for the names of a protocol's areas. This one has only units."""

    def observe(self, batch: Batch) -> str | None:
        """Returns the limit that was passed, in words, if there is more than it can hold."""
        return None

    def place(self, server: int, space: Space, area: int) -> Place:
        return Place(unit=area)

    def streams(self) -> list[IoStream]:
        return []


class Protocol(ABC):
    """One industrial protocol: where it is spoken, how it is decoded, and its words."""

    id: ClassVar[int]  # From 1 to 255. Models store it, so it never changes.
    name: ClassVar[str]  # As in site files and tables.
    title: ClassVar[str]  # As in sentences.
    ports: ClassVar[tuple[int, ...]]  # Unless the site file names others.
    transports: ClassVar[tuple[Transport, ...]] = (Transport.TCP,)
    signatures: ClassVar[tuple[str, ...]] = ()  # How messages start, as in an `IoSignature`.
    io_signatures: ClassVar[tuple[IoSignature, ...]] = ()
    spaces: ClassVar[tuple[Space, ...]]
    largest_message: ClassVar[int]  # In bytes.
    largest_unit: ClassVar[int] = 0xFFFF
    most_connections: ClassVar[int] = 1 << 11  # A power of two. Beyond it, idle ones give way.
    session_requests: ClassVar[int] = 0  # Those with which an ordinary client begins.
    walks: ClassVar[tuple[Walk, ...]] = ()

    def space_named(self, name: str) -> Space:
        return {space.name: space for space in self.spaces}[name]

    @abstractmethod
    def new_state(self, hosts: Hosts, streams: Sequence[IoStream]) -> tuple[Any, ...]:
        """What decoding carries between packets: a named tuple with the hooks of `framing`."""

    def is_exchange(self, request: bytes, reply: bytes) -> bool:
        """Whether two segments are surely a request of this protocol, and the reply to it."""
        return False

    def new_directory(self, hosts: Hosts) -> Directory:
        return Directory()

    def locate(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """The keys of a tag in a site file as those of a `Location`, or None if it is another's.

        Raises ValueError if they are this protocol's, but wrong.
        """
        tables = [space.name for space in self.spaces if not space.is_named]
        return dict(given) if given.get("table") in tables and "path" not in given else None

    def check(self, location: Location) -> None:
        """Raise ValueError if no value can lie there."""
        if (location.unit or 0) > self.largest_unit:
            raise ValueError(f"a unit of {self.title} is at most {self.largest_unit}")

    def area_of(self, location: Location, hosts: Hosts) -> int | None:
        """The area of the spans that hold a location, or None if any will do."""
        return location.unit

    def tag_name(self, location: Location, place: Place, last_address: int) -> str:
        """What follows the device in the name of a tag that nobody has named."""
        return f"{location.unit}/{location.table}/{location.address}"

    def describe_request(self, message: Row, server: str) -> str:
        return f"function {message['code']} to unit {message['unit']} of {server}"

    def describe_span(self, batch: Batch, span: Row) -> str:
        first, count = int(span["address"]), int(span["count"])
        noun = next(space.noun for space in self.spaces if space.id == span["space"])
        where = f"{noun}s {first} to {first + count - 1}" if count > 1 else f"{noun} {first}"
        return f"{where} on unit {span['area']}"

    def name_in_span(self, batch: Batch, span: Row) -> str | None:
        """The name of the first value in a request's span, where the wire gives it one."""
        return None

    def is_step(self, walk: Walk, batch: Batch, spans: Array) -> Array:
        """Which of this protocol's spans read one of the things of a walk."""
        return np.zeros(len(spans), bool)

    def paths(self, words: Array, starts: Array) -> tuple[list[str], Array]:
        """The distinct paths that start at some words, and which of them each one is."""
        return [""], np.zeros(len(starts), np.int64)

    def blanks(self, messages: Array) -> dict[str, Array | bool]:
        """For the columns of `decode --messages` that may not apply, the rows in which not."""
        return {"command": True}
