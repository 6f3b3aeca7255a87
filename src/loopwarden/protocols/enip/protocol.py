"""The record of EtherNet/IP in the registry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.core.hosts import Hosts
from loopwarden.core.location import Location
from loopwarden.core.plant import IoStream
from loopwarden.core.tables import Action, Batch, Transport
from loopwarden.protocols.contract import Directory, IoSignature, Place, Protocol, Walk
from loopwarden.protocols.enip.addresses import (
    BITS_PER_ELEMENT,
    BYTES,
    SPACES,
    parse_place,
    place_text,
    span_text,
)
from loopwarden.protocols.enip.codes import (
    ENIP_PORT,
    IO_PORT,
    MAX_MESSAGE,
    ROUTINE_CLASS,
    SYMBOL_CLASS,
)
from loopwarden.protocols.enip.directory import PathDirectory
from loopwarden.protocols.enip.paths import (
    CLASS_AT,
    keys_at,
    parse_path,
    path_at,
    path_key,
    split_index,
)
from loopwarden.protocols.enip.stream_names import parse_stream, stream_key
from loopwarden.protocols.enip.words import cip_service_name


class EtherNetIp(Protocol):
    """EtherNet/IP with CIP: Logix tags by name, attributes by class, and I/O streams."""

    id, name, title = 2, "enip", "EtherNet/IP"
    ports = (ENIP_PORT,)
    transports = Transport.TCP, Transport.UDP
    # A count of items, a sequenced address of 8 bytes, and the header of connected data.
    signatures = tuple(
        f"{command:02x}00 .... ........ 00000000" for command in (0x04, 0x63, 0x65, 0x6F, 0x70)
    )
    io_signatures = (IoSignature(IO_PORT, ".... 0280 0800 ........ ........ b100 ...."),)
    spaces = SPACES
    largest_message = MAX_MESSAGE
    most_connections = 1 << 11  # Each takes 60 kB.
    session_requests = 4
    walks = (
        Walk(Action.UPLOAD, 3, "routines", ROUTINE_CLASS),  # Going online looks at fewer.
        Walk(Action.LIST_TAGS, 20, "symbols", SYMBOL_CLASS),  # A new client polls fewer.
    )

    def new_state(self, hosts: Hosts, streams: Sequence[IoStream]) -> tuple[Any, ...]:
        from loopwarden.protocols.enip.state import EnipState

        return EnipState.new(self.most_connections, hosts, streams)

    def new_directory(self, hosts: Hosts) -> Directory:
        return PathDirectory(hosts)

    def is_exchange(self, request: bytes, reply: bytes) -> bool:
        sizes = (int.from_bytes(each[2:4], "little") - len(each) for each in (request, reply))
        is_framed = all(size == -24 for size in sizes)
        return (
            is_framed and request != reply and request[:2] == reply[:2] in (b"e\0", b"o\0", b"p\0")
        )

    def locate(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        if "path" not in given:
            return None
        if given.keys() & {"reference", "table", "address", "unit", "word_order"}:
            raise ValueError("a path needs no reference, table, address, unit or word_order")
        fields = dict(given)
        return parse_place(str(fields.pop("path"))) | fields

    def check(self, location: Location) -> None:
        (parse_stream if location.table == "io" else parse_path)(location.path)

    def area_of(self, location: Location, hosts: Hosts) -> int:
        if location.table == "io":
            return stream_key(location.path, hosts)
        path, index = (
            split_index(location.path) if location.table == "bytes" else (location.path, 0)
        )
        return path_key(path) + (index or 0)

    def tag_name(self, location: Location, place: Place, last_address: int) -> str:
        last_element = last_address // (BITS_PER_ELEMENT if location.table == "bit" else 1)
        return place_text(location, place.is_array or last_element > 0)

    def describe_request(self, message: Row, server: str) -> str:
        service = cip_service_name(int(message["code"]), int(message["subcode"]))
        slot = f"slot {message['unit']} of " if message["unit"] else ""
        return f"{service} to {slot}{server}"

    def describe_span(self, batch: Batch, span: Row) -> str:
        is_run = span["count"] > 1 and span["space"] != BYTES
        further = f" and the {span['count'] - 1:,} after it" if is_run else ""
        return span_text(batch, span) + further

    def name_in_span(self, batch: Batch, span: Row) -> str:
        return span_text(batch, span)

    def is_step(self, walk: Walk, batch: Batch, spans: Array) -> Array:
        mask: Array = batch.words[spans["path"] + CLASS_AT] == walk.target
        return mask

    def paths(self, words: Array, starts: Array) -> tuple[list[str], Array]:
        keys = np.empty(len(starts), np.int64)
        keys_at(words, starts, keys)
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        return [path_at(words, start) for start in starts[firsts].tolist()], numbers

    def blanks(self, messages: Array) -> dict[str, Array | bool]:
        is_io = messages["action"] == Action.IO.value
        blanks: dict[str, Array | bool] = {"transaction": messages["connection"] == 0}
        return blanks | dict.fromkeys(("code", "subcode", "unit", "command"), is_io)
