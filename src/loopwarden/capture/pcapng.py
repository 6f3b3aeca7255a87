"""The blocks of pcapng, and how to write them. `containers` reads them."""

import struct
from collections.abc import Iterable

SECTION, INTERFACE, OLD_PACKET, SIMPLE_PACKET, PACKET_BLOCK = 0x0A0D0D0A, 1, 2, 3, 6
BYTE_ORDER_MAGIC = 0x1A2B3C4D
OPTION_COMMENT, OPTION_RESOLUTION, OPTION_TIME_OFFSET = 1, 9, 14
_NANOSECONDS = b"\x09"
_BLOCK, _PACKET_FIELDS, _TRAILER = struct.Struct("<II"), struct.Struct("<5I"), struct.Struct("<I")


def section(comment: str) -> bytes:
    fields = struct.pack("<IHHq", BYTE_ORDER_MAGIC, 1, 0, -1)
    return _block(SECTION, fields + _only_option(OPTION_COMMENT, comment.encode()))


def interface(link: int, in_nanoseconds: bool = False) -> bytes:
    options = _only_option(OPTION_RESOLUTION, _NANOSECONDS) if in_nanoseconds else b""
    return _block(INTERFACE, struct.pack("<HHI", link, 0, 0) + options)


def packet(interface: int, ticks: int, length: int, content: bytes) -> bytes:
    """`length` is that on the wire."""
    fields = _PACKET_FIELDS.pack(interface, ticks >> 32, ticks & 0xFFFF_FFFF, len(content), length)
    return _block(PACKET_BLOCK, fields + content)


def capture(comment: str, frames: Iterable[tuple[int, int, int, bytes]]) -> bytes:
    """A whole file, from each frame's time, link type, length on the wire and bytes."""
    blocks, links = [section(comment)], dict[int, int]()
    for time, link, length, content in frames:
        if link not in links:
            links[link] = len(links)
            blocks.append(interface(link, in_nanoseconds=True))
        blocks.append(packet(links[link], time, length, content))
    return b"".join(blocks)


def _only_option(code: int, value: bytes) -> bytes:
    return struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4 + 4)


def _block(kind: int, body: bytes) -> bytes:
    padding = -len(body) % 4
    size = _BLOCK.size + len(body) + padding + _TRAILER.size
    return _BLOCK.pack(kind, size) + body + bytes(padding) + _TRAILER.pack(size)
