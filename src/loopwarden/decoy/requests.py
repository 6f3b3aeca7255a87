"""CIP requests as a server takes them apart, and the ways to refuse one."""

import struct
from enum import IntEnum
from typing import NamedTuple

CLASS, INSTANCE, ELEMENT, ATTRIBUTE, SYMBOL = 0x20, 0x24, 0x28, 0x30, 0x91
_KEY, _KEY_SIZE, _FORMAT_MASK = 0x34, 10, 0x03
_NUMBERS = struct.Struct("<xB"), struct.Struct("<xxH"), struct.Struct("<xxI")


class Status(IntEnum):
    """The general status of a CIP reply."""

    SUCCESS = 0x00
    CONNECTION_FAILURE = 0x01
    BAD_PATH = 0x04
    NO_SUCH_OBJECT = 0x05
    PARTIAL = 0x06
    NO_SUCH_SERVICE = 0x08
    LIST_ERROR = 0x0A
    NOT_SETTABLE = 0x0E
    NOT_ALLOWED = 0x0F
    REPLY_TOO_LARGE = 0x11
    TOO_LITTLE_DATA = 0x13
    NO_SUCH_ATTRIBUTE = 0x14
    TOO_MUCH_DATA = 0x15
    EMBEDDED_ERROR = 0x1E
    VENDOR_ERROR = 0xFF


class StatusError(Exception):
    """Any reply but plain success. Some of those carry data too."""

    def __init__(self, status: Status, extended: int | None = None, data: bytes = b"") -> None:
        self.status, self.data = status, data
        self.extended = b"" if extended is None else struct.pack("<H", extended)


class Request(NamedTuple):
    """A CIP request, with its path taken apart."""

    service: int
    numbers: dict[int, int]  # The logical segments of its path, by kind.
    names: list[bytes]
    body: bytes


def parse(message: bytes) -> Request:
    service, words = struct.unpack_from("BB", message)
    request = Request(service, {}, [], message[2 + 2 * words :])
    try:
        (path,), start = struct.unpack_from(f"{2 * words}s", message, 2), 0
        while start < len(path):
            kind, form = path[start] & ~_FORMAT_MASK, path[start] & _FORMAT_MASK
            if path[start] == SYMBOL:
                size = path[start + 1]
                request.names.append(struct.unpack_from(f"{size}s", path, start + 2)[0])
                start += 2 + size + size % 2
            elif path[start] == _KEY:
                start += _KEY_SIZE
            elif kind in (CLASS, INSTANCE, ELEMENT, ATTRIBUTE) and form < len(_NUMBERS):
                (request.numbers[kind],) = _NUMBERS[form].unpack_from(path, start)
                start += _NUMBERS[form].size
            else:
                raise StatusError(Status.BAD_PATH)
    except struct.error as error:
        raise StatusError(Status.BAD_PATH) from error
    return request


def attribute_numbers(body: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{struct.unpack_from('<H', body)[0]}H", body, 2)
