"""The tag services of a Logix controller, as its Data Access manual describes them.

A tag is named by its symbol, or by its instance of the Symbol class, which is its point's number
plus one.
"""

import struct
from bisect import bisect_left
from typing import get_args

import numpy as np

from loopwarden.core.lookalike import LogixType
from loopwarden.core.tables import Type
from loopwarden.decoy.controller import Controller
from loopwarden.decoy.requests import (
    ELEMENT,
    INSTANCE,
    Request,
    Status,
    StatusError,
    attribute_numbers,
)
from loopwarden.protocols.enip import codes

_TYPES = {
    name: (codes.TYPE_CODES[Type[name.upper()]][0], np.dtype(name).newbyteorder("<"))
    for name in get_args(LogixType)
}
_BEYOND_OFFSET, _BEYOND_END, _WRONG_TYPE = 0x2104, 0x2105, 0x2107
_BASE_TAG, _READ_WRITE, _READ_ONLY = 1 << 26, 0, 2
_DATA_ADDRESSES, _SYMBOL_ADDRESSES, _SYMBOL_SIZE = 0x0011_A2C0, 0x0046_1B80, 0x50


def access(controller: Controller, request: Request) -> bytes:
    """Read, write or modify one tag."""
    number, memory = _find(controller, request), controller.memory
    code, kind = _TYPES[memory.points[number].logix_type]
    size, body = kind.itemsize, request.body
    with np.errstate(over="ignore", invalid="ignore"):
        stored = memory.values[number : number + 1].astype(kind).tobytes()
    if request.service in (codes.READ, codes.READ_FRAGMENT):
        _check_extent(body, request.service == codes.READ_FRAGMENT)
        return struct.pack("<H", code) + (b"\xff" if kind.kind == "b" and any(stored) else stored)
    if request.service in (codes.WRITE, codes.WRITE_FRAGMENT):
        if struct.unpack_from("<H", body)[0] != code:
            raise StatusError(Status.VENDOR_ERROR, _WRONG_TYPE)
        data = _check_extent(body[2:], request.service == codes.WRITE_FRAGMENT)
        # What follows the value is ignored: pycomm3 repeats a lone request there.
        (data,) = struct.unpack_from(f"{size}s", data)
    elif request.service == codes.MODIFY:
        given, sets, keeps = struct.unpack_from(f"<H{size}s{size}s", body)
        if given != size:
            raise StatusError(Status.VENDOR_ERROR, _WRONG_TYPE)
        data = bytes((old | on) & keep for old, on, keep in zip(stored, sets, keeps, strict=True))
    else:
        raise StatusError(Status.NO_SUCH_SERVICE)
    if not _is_writable(controller, number):
        raise StatusError(Status.NOT_ALLOWED)
    memory.write_point(number, any(data) if kind.kind == "b" else np.frombuffer(data, kind).item())
    return b""


def _is_writable(controller: Controller, number: int) -> bool:
    return controller.memory.points[number].table in ("coil", "holding")


def _find(controller: Controller, request: Request) -> int:
    if request.names:
        number = controller.by_name.get(b".".join(request.names).lower())
        if number is None:
            raise StatusError(Status.BAD_PATH, 0)
    else:
        number = request.numbers.get(INSTANCE, 0) - 1
        at = bisect_left(controller.points, number)
        if controller.points[at : at + 1] != [number]:
            raise StatusError(Status.NO_SUCH_OBJECT, 0)
    if ELEMENT in request.numbers:
        raise StatusError(Status.BAD_PATH, 0)
    return number


def _check_extent(body: bytes, is_fragment: bool) -> bytes:
    """A plain tag has one element. Returns what follows the count and the offset."""
    extent = struct.Struct("<HI" if is_fragment else "<H")
    count, *offset = extent.unpack_from(body)
    if count != 1 or any(offset):
        raise StatusError(Status.VENDOR_ERROR, _BEYOND_OFFSET if count == 1 else _BEYOND_END)
    return body[extent.size :]


def symbol_attributes(controller: Controller, request: Request) -> dict[int, bytes]:
    return _attributes(controller, _find(controller, request))


def _attributes(controller: Controller, number: int) -> dict[int, bytes]:
    point = controller.memory.points[number]
    code, kind = _TYPES[point.logix_type]
    shift = controller.identity.serial % 0x1000 * 0x40
    return {
        1: struct.pack("<H", len(point.name)) + point.name.encode(),
        2: struct.pack("<H", code),
        3: struct.pack("<I", _DATA_ADDRESSES + shift + 4 * number),
        5: struct.pack("<I", _SYMBOL_ADDRESSES + shift + _SYMBOL_SIZE * number),
        6: struct.pack("<I", _BASE_TAG),
        7: struct.pack("<H", kind.itemsize),
        8: bytes(12),  # The sizes of three dimensions.
        10: bytes([_READ_WRITE if _is_writable(controller, number) else _READ_ONLY]),
    }


def list_tags(controller: Controller, request: Request, room: int) -> bytes:
    """As many tags as fit, from the instance that the path names."""
    if request.names:
        raise StatusError(Status.BAD_PATH, 0)
    wanted, listing = attribute_numbers(request.body), b""
    first = bisect_left(controller.points, request.numbers.get(INSTANCE, 0) - 1)
    for number in controller.points[first : first + room]:
        attributes = _attributes(controller, number)
        if not attributes.keys() >= set(wanted):
            raise StatusError(Status.NO_SUCH_ATTRIBUTE)
        entry = struct.pack("<I", number + 1) + b"".join(attributes[each] for each in wanted)
        if len(listing) + len(entry) > room:
            raise StatusError(Status.PARTIAL if listing else Status.REPLY_TOO_LARGE, data=listing)
        listing += entry
    return listing
