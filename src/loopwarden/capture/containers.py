"""Finds the frames in a piece of a pcap or pcapng file.

The format is told from the first bytes. A finder takes whole records only and says how far
it got; the caller brings the rest again with more behind it.
"""

import struct
from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import ordered_u16, ordered_u32, u8, u32
from loopwarden.base.times import SECOND
from loopwarden.capture.pcapng import (
    BYTE_ORDER_MAGIC,
    INTERFACE,
    OLD_PACKET,
    OPTION_COMMENT,
    OPTION_RESOLUTION,
    OPTION_TIME_OFFSET,
    PACKET_BLOCK,
    SECTION,
    SIMPLE_PACKET,
)

MAX_FRAME = 1 << 18  # The largest snapshot length that libpcap allows.
MAX_BLOCK = 1 << 24  # Wireshark's limit for a pcapng block.
MAX_INTERFACES = 1024  # In one pcapng section. A capture box has a handful.

_PCAP_MICRO, _PCAP_MICRO_SWAPPED = 0xA1B2C3D4, 0xD4C3B2A1
_PCAP_NANO, _PCAP_NANO_SWAPPED = 0xA1B23C4D, 0x4D3CB2A1
_PCAP_HEADER, _PCAP_LINK_AT = 24, 20
RECORD_HEADER, _RECORD_FRACTION_AT, _RECORD_CAPTURED_AT, _RECORD_LENGTH_AT = 16, 4, 8, 12

_BYTE_ORDER_MAGIC_SWAPPED = 0x4D3C2B1A
_BLOCK_HEADER, _BLOCK_TRAILER, _BLOCK_LENGTH_AT = 8, 4, 4
_INTERFACE_FIELDS, _INTERFACE_SNAPSHOT_AT = 8, 4
_PACKET_FIELDS, _PACKET_TIME_AT, _PACKET_CAPTURED_AT, _PACKET_LENGTH_AT = 20, 4, 12, 16
_SIMPLE_PACKET_FIELDS = 4
_SECTION_FIELDS, _OPTION_HEADER = 16, 4
_BINARY_RESOLUTION = 0x80
_LAST_SECOND = 1 << 32  # The year 2106. Keeps all sums and differences of times within 64 bits.

MAGIC_NUMBERS = frozenset(
    magic.to_bytes(4)
    for magic in (_PCAP_MICRO, _PCAP_MICRO_SWAPPED, _PCAP_NANO, _PCAP_NANO_SWAPPED, SECTION)
)


class Format(IntEnum):
    """That of a capture file, once its first bytes have told it."""

    UNREAD = 0
    PCAP = 1
    PCAPNG = 2


FRAME = np.dtype(
    [("time", "i8"), ("start", "i8"), ("captured", "i8"), ("length", "i8"), ("link", "i8")]
)
_INTERFACE_ROW = np.dtype(
    [("link", "i8"), ("snapshot", "i8"), ("ticks_per_second", "i8"), ("offset_seconds", "i8")]
)
_FILE_STATE = np.dtype(
    [
        ("format", "i8"),
        ("interface_count", "i8"),
        ("time", "i8"),  # Of the latest frame. A simple packet block has none of its own.
        ("big_endian", "?"),
        ("damaged", "?"),
    ],
    align=True,
)


class FrameFinder:
    """The reading state of one file."""

    def __init__(self) -> None:
        self._state = np.zeros(1, _FILE_STATE)
        self._interfaces = np.zeros(MAX_INTERFACES, _INTERFACE_ROW)

    @property
    def damaged(self) -> bool:
        """Whether the bytes after those taken are no record, so that reading cannot go on."""
        return bool(self._state["damaged"][0])

    def find(self, data: Array) -> tuple[Array, int]:
        """The frames in `data`, and the number of bytes taken."""
        if len(self._interfaces) < MAX_INTERFACES:
            spare = np.zeros(MAX_INTERFACES - len(self._interfaces), _INTERFACE_ROW)
            self._interfaces = np.concatenate([self._interfaces, spare])
        frames = np.empty(len(data) // RECORD_HEADER + 1, FRAME)
        count, taken = _find_frames(self._state, self._interfaces, data, frames)
        return frames[:count], taken

    def shrink(self) -> None:
        """Take little memory until the file grows, since there may be thousands of files."""
        self._interfaces = self._interfaces[: max(self._state["interface_count"][0], 1)].copy()


def section_comments(head: bytes) -> list[str]:
    """The comments in the first bytes of a file, if it is a pcapng file."""
    option = _BLOCK_HEADER + _SECTION_FIELDS
    if len(head) < option or not head.startswith(SECTION.to_bytes(4)):
        return []
    order = ">" if head.startswith(BYTE_ORDER_MAGIC.to_bytes(4), _BLOCK_HEADER) else "<"
    end = min(
        struct.unpack_from(f"{order}I", head, _BLOCK_LENGTH_AT)[0] - _BLOCK_TRAILER, len(head)
    )
    comments = []
    while option + _OPTION_HEADER <= end:
        code, size = struct.unpack_from(f"{order}HH", head, option)
        value = option + _OPTION_HEADER
        if code == OPTION_COMMENT:
            comments.append(head[value : value + size].decode(errors="replace"))
        option = value + (size + 3 & ~3)
    return comments


@stream_kernel
def _find_frames(states: Array, interfaces: Array, data: Array, frames: Array) -> tuple[int, int]:
    state = states[0]
    position = 0
    if state["format"] == Format.UNREAD:
        if len(data) < _PCAP_HEADER:
            return 0, 0
        if u32(data, 0) == SECTION:
            state["format"] = Format.PCAPNG.value
        else:
            _read_pcap_header(state, interfaces[0], data)
            position = _PCAP_HEADER
    if state["format"] == Format.PCAP:
        return _find_pcap_frames(state, interfaces[0], data, position, frames)
    return _find_pcapng_frames(state, interfaces, data, frames)


@stream_kernel
def _read_pcap_header(state: Row, interface: Row, data: Array) -> None:
    magic = u32(data, 0)
    state["format"] = Format.PCAP.value
    state["big_endian"] = magic in (_PCAP_MICRO, _PCAP_NANO)
    in_nanoseconds = magic in (_PCAP_NANO, _PCAP_NANO_SWAPPED)
    interface["ticks_per_second"] = SECOND if in_nanoseconds else 1_000_000
    # The upper half says whether frames end in a checksum.
    interface["link"] = ordered_u32(data, _PCAP_LINK_AT, state["big_endian"]) & 0xFFFF


@stream_kernel
def _find_pcap_frames(
    state: Row, interface: Row, data: Array, position: int, frames: Array
) -> tuple[int, int]:
    big_endian = state["big_endian"]
    tick = SECOND // interface["ticks_per_second"]
    count = 0
    while position + RECORD_HEADER <= len(data):
        captured = ordered_u32(data, position + _RECORD_CAPTURED_AT, big_endian)
        length = ordered_u32(data, position + _RECORD_LENGTH_AT, big_endian)
        # An empty record is what the zeros look like that a crash leaves at the end of a file.
        if captured > MAX_FRAME or captured + length == 0:
            state["damaged"] = True
            break
        if position + RECORD_HEADER + captured > len(data):
            break
        frame = frames[count]
        fraction = ordered_u32(data, position + _RECORD_FRACTION_AT, big_endian)
        frame["time"] = ordered_u32(data, position, big_endian) * SECOND + fraction * tick
        frame["start"] = position + RECORD_HEADER
        frame["captured"] = captured
        frame["length"] = length
        frame["link"] = interface["link"]
        count += 1
        position += RECORD_HEADER + captured
    return count, position


@stream_kernel
def _find_pcapng_frames(
    state: Row, interfaces: Array, data: Array, frames: Array
) -> tuple[int, int]:
    count = position = 0
    while position + _BLOCK_HEADER + _BLOCK_TRAILER <= len(data):
        body = position + _BLOCK_HEADER
        kind = ordered_u32(data, position, state["big_endian"])
        sound = kind != SECTION or _open_section(state, u32(data, body))
        length = ordered_u32(data, position + _BLOCK_LENGTH_AT, state["big_endian"])
        sound = sound and _BLOCK_HEADER + _BLOCK_TRAILER <= length <= MAX_BLOCK
        if sound and position + length > len(data):
            break
        end = position + length - _BLOCK_TRAILER
        sound = sound and ordered_u32(data, end, state["big_endian"]) == length
        if sound and kind == INTERFACE:
            sound = _add_interface(state, interfaces, data, body, end)
        elif sound and kind in (PACKET_BLOCK, OLD_PACKET):
            sound = _read_packet_block(state, interfaces, data, kind, body, end, frames[count])
            count += sound
        elif sound and kind == SIMPLE_PACKET:
            sound = _read_simple_block(state, interfaces[0], data, body, end, frames[count])
            count += sound
        if not sound:
            state["damaged"] = True
            break
        position += length
    return count, position


@stream_kernel
def _open_section(state: Row, magic: int) -> bool:
    state["big_endian"] = magic == BYTE_ORDER_MAGIC
    state["interface_count"] = 0
    return magic in (BYTE_ORDER_MAGIC, _BYTE_ORDER_MAGIC_SWAPPED)


@stream_kernel
def _add_interface(state: Row, interfaces: Array, data: Array, body: int, end: int) -> bool:
    if end - body < _INTERFACE_FIELDS or state["interface_count"] == MAX_INTERFACES:
        return False
    big_endian = state["big_endian"]
    interface = interfaces[state["interface_count"]]
    state["interface_count"] += 1
    interface["link"] = ordered_u16(data, body, big_endian)
    interface["snapshot"] = ordered_u32(data, body + _INTERFACE_SNAPSHOT_AT, big_endian)
    interface["ticks_per_second"] = 1_000_000
    interface["offset_seconds"] = 0
    option = body + _INTERFACE_FIELDS
    while option + _OPTION_HEADER <= end:
        code = ordered_u16(data, option, big_endian)
        size = ordered_u16(data, option + 2, big_endian)
        value = option + _OPTION_HEADER
        if value + size > end:
            return False
        if code == OPTION_RESOLUTION and size == 1:
            interface["ticks_per_second"] = _ticks_per_second(u8(data, value))
        elif code == OPTION_TIME_OFFSET and size == 8:
            first = ordered_u32(data, value, big_endian)
            second = ordered_u32(data, value + 4, big_endian)
            offset = first << 32 | second if big_endian else second << 32 | first
            interface["offset_seconds"] = max(-_LAST_SECOND, min(offset, _LAST_SECOND))
        option = value + (size + 3 & ~3)
    return True


@stream_kernel
def _ticks_per_second(resolution: int) -> int:
    if resolution & _BINARY_RESOLUTION:
        return 1 << min(resolution - _BINARY_RESOLUTION, 62)
    ticks = 1
    for _ in range(min(resolution, 18)):
        ticks *= 10
    return ticks


@stream_kernel
def _read_packet_block(
    state: Row, interfaces: Array, data: Array, kind: int, body: int, end: int, frame: Row
) -> bool:
    if end - body < _PACKET_FIELDS:
        return False
    big_endian = state["big_endian"]
    if kind == PACKET_BLOCK:
        number = ordered_u32(data, body, big_endian)
    else:
        number = ordered_u16(data, body, big_endian)
    captured = ordered_u32(data, body + _PACKET_CAPTURED_AT, big_endian)
    if number >= state["interface_count"] or captured > min(end - body - _PACKET_FIELDS, MAX_FRAME):
        return False
    interface = interfaces[number]
    ticks = ordered_u32(data, body + _PACKET_TIME_AT, big_endian) << 32
    ticks |= ordered_u32(data, body + _PACKET_TIME_AT + 4, big_endian)
    seconds, fraction = divmod(ticks, interface["ticks_per_second"])
    seconds = max(0, min(min(seconds, _LAST_SECOND) + interface["offset_seconds"], _LAST_SECOND))
    state["time"] = seconds * SECOND + int(fraction * (SECOND / interface["ticks_per_second"]))
    frame["time"] = state["time"]
    frame["start"] = body + _PACKET_FIELDS
    frame["captured"] = captured
    frame["length"] = ordered_u32(data, body + _PACKET_LENGTH_AT, big_endian)
    frame["link"] = interface["link"]
    return True


@stream_kernel
def _read_simple_block(
    state: Row, interface: Row, data: Array, body: int, end: int, frame: Row
) -> bool:
    if end - body < _SIMPLE_PACKET_FIELDS or state["interface_count"] == 0:
        return False
    frame["time"] = state["time"]
    frame["start"] = body + _SIMPLE_PACKET_FIELDS
    frame["length"] = ordered_u32(data, body, state["big_endian"])
    snapshot = interface["snapshot"] if interface["snapshot"] else MAX_FRAME
    frame["captured"] = min(frame["length"], end - frame["start"], snapshot, MAX_FRAME)
    frame["link"] = interface["link"]
    return True
