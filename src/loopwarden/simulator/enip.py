"""The plant's dialogues in EtherNet/IP: Logix tags, read and written over CIP connections."""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.tables import TYPE_BYTES, Type
from loopwarden.protocols.enip import codes
from loopwarden.protocols.enip.codes import ENIP_PORT, SYMBOL_CLASS
from loopwarden.simulator.points import Point, is_wired
from loopwarden.simulator.traffic import Exchanges, Link, octets, rows

_SEQUENCE_COUNT = 44, "<u2"
_ROUTER = bytes([0x20, codes.ROUTER, 0x24, 1])
_UNKNOWN_PATH, _NOT_ALLOWED = 0x05, 0x0F
_POINT_TO_POINT, _VARIABLE_SIZE, _LARGEST_MESSAGE = 0x4000, 0x0200, 504
_CYCLIC, _EXPLICIT = 0x01, 0xA3
_EXPLICIT_INTERVAL = 2.0
_STEP = 0.005  # Seconds from one exchange of a greeting to the next.


def tag_name(point: Point) -> str:
    """The controller keeps a copy of each input and output for the HMI."""
    return f"HMI_{point.name}" if is_wired(point) else point.name


def wire_type(value_type: str) -> str:
    return np.dtype(value_type).newbyteorder("<").str


class EnipDialect:
    """The dialect of EtherNet/IP."""

    port = ENIP_PORT

    def greeting(self, link: Link, time: float) -> Iterator[Exchanges]:
        size = _VARIABLE_SIZE | _LARGEST_MESSAGE
        return connect(link, time, _ids(link), (size, size), _ROUTER, _EXPLICIT_INTERVAL)

    def polls(self, link: Link, times: Array, points: Sequence[Point], values: Array) -> Exchanges:
        reads = [_request(codes.READ, _symbol(point), b"\1\0") for point in points]
        request = _request(codes.MULTIPLE, _ROUTER, _offsets(map(len, reads)) + b"".join(reads))
        heads = [_reply(codes.READ, data=_type_code(point)) for point in points]
        sizes = (TYPE_BYTES[Type[point.type.upper()]] + len(heads[0]) for point in points)
        parts = [rows(_reply(codes.MULTIPLE, data=_offsets(sizes)), times=len(times))]
        for point, head, column in zip(points, heads, values.T, strict=True):
            parts += rows(head, times=len(times)), octets(column, wire_type(point.type))
        return _connected(link, times, rows(request, times=len(times)), np.hstack(parts))

    def write(self, link: Link, time: float, point: Point, value: float) -> Exchanges:
        data = _type_code(point) + b"\1\0" + np.array(value, wire_type(point.type)).tobytes()
        request = _request(codes.WRITE, _symbol(point), data)
        return _connected(link, np.array([time]), rows(request), rows(_reply(codes.WRITE)))

    def scan(self, link: Link, times: Array) -> Iterator[Exchanges]:
        question = _request(codes.GET_ALL, bytes([0x20, codes.IDENTITY, 0x24, 1]))
        refusal = _reply(codes.GET_ALL, _NOT_ALLOWED)
        yield _connected(link, times[:1], rows(question), rows(refusal))
        reads = [
            _request(codes.READ, struct.pack("<3BxH", 0x20, SYMBOL_CLASS, 0x25, probe), b"\1\0")
            for probe in range(1000, 999 + len(times))
        ]
        refusals = rows(_reply(codes.READ, _UNKNOWN_PATH), times=len(reads))
        yield _connected(link, times[1:], rows(*reads), refusals)


def connect(
    link: Link,
    time: float,
    ids: tuple[int, int],
    sizes: tuple[int, int],
    path: bytes,
    interval: float,
) -> Iterator[Exchanges]:
    """A session and a Forward Open. Each pair has the direction to the server first."""
    version = struct.pack("<HH", 1, 0)
    request, reply = (
        _header(codes.REGISTER_SESSION, len(version), session) + version
        for session in (0, link.port)
    )
    yield Exchanges(link, np.array([time]), rows(request), rows(reply))

    micro, triad = round(interval * 1e6), struct.pack("<HHI", link.port, 1, link.port)
    data = struct.pack("<BB4xI", 7, 155, ids[1]) + triad + struct.pack("<B3x", 1)
    data += b"".join(struct.pack("<IH", micro, _POINT_TO_POINT | size) for size in sizes)
    data += bytes([_EXPLICIT if path == _ROUTER else _CYCLIC, len(path) // 2]) + path
    opened = struct.pack("<II", *ids) + triad + struct.pack("<II2x", micro, micro)
    manager = bytes([0x20, codes.CONNECTION_MANAGER, 0x24, 1])
    request = _unconnected(link, _request(codes.FORWARD_OPEN, manager, data))
    reply = _unconnected(link, _reply(codes.FORWARD_OPEN, data=opened))
    yield Exchanges(link, np.array([time + _STEP]), rows(request), rows(reply))


def _ids(link: Link) -> tuple[int, int]:
    return 0x10_0000 + link.port, 0x20_0000 + link.port


def _symbol(point: Point) -> bytes:
    name = tag_name(point).encode()
    return bytes([0x91, len(name)]) + name + bytes(len(name) % 2)


def _type_code(point: Point) -> bytes:
    return struct.pack("<H", codes.TYPE_CODES[Type[point.type.upper()]][0])


def _request(service: int, path: bytes, data: bytes = b"") -> bytes:
    return bytes([service, len(path) // 2]) + path + data


def _reply(service: int, status: int = 0, data: bytes = b"") -> bytes:
    return bytes([service | codes.REPLY_BIT, 0, status, 0]) + data


def _offsets(sizes: Iterator[int]) -> bytes:
    """The start of a multiple-service packet."""
    *before, _ = sizes
    count = len(before) + 1
    return struct.pack(f"<{1 + count}H", count, *accumulate(before, initial=2 + 2 * count))


def _header(command: int, size: int, session: int) -> bytes:
    return struct.pack("<HHI16x", command, size, session)


def _unconnected(link: Link, message: bytes) -> bytes:
    body = struct.pack("<6xH4xHH", 2, codes.UNCONNECTED_DATA, len(message)) + message
    return _header(codes.SEND_UNCONNECTED, len(body), link.port) + body


def _connected(link: Link, times: Array, *sides: Array) -> Exchanges:
    def framed(messages: Array, connection: int) -> Array:
        size = messages.shape[1]
        items = struct.pack("<6xHHHI", 2, codes.CONNECTED_ADDRESS, 4, connection)
        items += struct.pack("<HH2x", codes.CONNECTED_DATA, 2 + size)
        start = _header(codes.SEND_CONNECTED, len(items) + size, link.port) + items
        return np.hstack([rows(start, times=len(messages)), messages])

    requests, replies = map(framed, sides, _ids(link))
    return Exchanges(link, times, requests, replies, _SEQUENCE_COUNT)
