"""Where a Modbus message ends: by the header of Modbus/TCP, or as an RTU frame by its checksum.

A serial gateway may pass RTU frames on as they are. The first bytes of one can pass for a header,
so a connection is taken to have the framing in which its server answers.
"""

from enum import IntEnum

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8, u16
from loopwarden.core.tables import Role
from loopwarden.protocols.modbus.codes import (
    DIAGNOSTICS,
    EXCEPTION_BIT,
    MASK_WRITE,
    MAX_MESSAGE,
    MAX_UMAS_MESSAGE,
    MIN_MESSAGE,
    READ_COILS,
    READ_INPUT,
    READ_WRITE,
    REPORT_SERVER_ID,
    UMAS,
    WRITE_COILS,
    WRITE_REGISTER,
    WRITE_REGISTERS,
)

# Offsets in a message of Modbus/TCP.
_PROTOCOL_AT, _LENGTH_AT, UNIT_AT, FUNCTION_AT, _DATA_AT = 2, 4, 6, 7, 8
# Sizes in the data after the function code.
RANGE, _MASKS, BYTE_COUNT = 4, 4, 1
_RTU_HEADER, CHECKSUM, _LARGEST_RTU, _POLYNOMIAL = 2, 2, 256, 0xA001


class Framing(IntEnum):
    """That of a connection."""

    UNKNOWN = 0
    HEADER = 1
    RTU = 2


@stream_kernel
def frame_size(data: Array, start: int, role: int, framing: int) -> int:
    """That of the message at `start`, 0 if it is none, or NONE if it is too soon to say."""
    size = rtu_size(data, start, role, framing)
    if size:
        return size
    return claimed_size(data, start) if start + MIN_MESSAGE <= len(data) else NONE


@stream_kernel
def rtu_size(data: Array, start: int, role: int, framing: int) -> int:
    """That of the RTU frame at `start`, or 0. Only where they are due need it be whole."""
    frame = data[start : start + _LARGEST_RTU]
    if framing == Framing.HEADER or len(frame) < _RTU_HEADER + CHECKSUM:
        return 0
    has_header = len(frame) >= MIN_MESSAGE and claimed_size(frame, 0) > 0
    if framing == Framing.UNKNOWN and has_header and is_plausible(frame, 0, role):
        return 0
    function = u8(frame, 1)
    count_at = _byte_count_at(function, role)
    body = 1 if function > EXCEPTION_BIT else fixed_size(function)
    if count_at != NONE:
        is_counted = _RTU_HEADER + count_at < len(frame)
        body = count_at + BYTE_COUNT + (u8(frame, _RTU_HEADER + count_at) if is_counted else 0)
    size = len(frame) if body == NONE else _RTU_HEADER + body + CHECKSUM
    if size > len(frame):
        return size * (framing == Framing.RTU and size <= _LARGEST_RTU)
    return size * (_remainder(frame[:size]) == 0)


@stream_kernel
def _remainder(frame: Array) -> int:
    """Of the CRC-16 of the serial line specification. It is 0 over a frame with its checksum."""
    remainder = 0xFFFF
    for at in range(len(frame)):
        remainder ^= u8(frame, at)
        for _ in range(8):
            remainder = remainder >> 1 ^ _POLYNOMIAL * (remainder & 1)
    return remainder


@stream_kernel
def claimed_size(data: Array, start: int) -> int:
    """The size of the message at `start` by its header, or 0 if that is no Modbus header."""
    size = UNIT_AT + u16(data, start + _LENGTH_AT)
    largest = MAX_UMAS_MESSAGE if u8(data, start + FUNCTION_AT) == UMAS else MAX_MESSAGE
    is_header = u16(data, start + _PROTOCOL_AT) == 0 and MIN_MESSAGE <= size <= largest
    return size if is_header else 0


@stream_kernel
def is_plausible(data: Array, start: int, role: int) -> bool:
    """Whether a header that was found by searching has a function that fits its length.

    Register values, which are mostly small, often pass for a header, but not for this.
    """
    function = u8(data, start + FUNCTION_AT)
    size = claimed_size(data, start) - _DATA_AT
    body = start + _DATA_AT
    if function > EXCEPTION_BIT:
        return role == Role.REPLY and size == 1
    byte_count_at = _byte_count_at(function, role)
    if byte_count_at == NONE:
        return size == fixed_size(function)
    if size <= byte_count_at + BYTE_COUNT:
        return False
    if body + byte_count_at >= len(data):
        return True  # Judged again when more of it has arrived.
    return u8(data, body + byte_count_at) == size - byte_count_at - BYTE_COUNT


@stream_kernel
def _byte_count_at(function: int, role: int) -> int:
    if role == Role.REPLY:
        counted = READ_COILS <= function <= READ_INPUT or function in (READ_WRITE, REPORT_SERVER_ID)
        return 0 if counted else NONE
    if function in (WRITE_COILS, WRITE_REGISTERS):
        return RANGE
    return 2 * RANGE if function == READ_WRITE else NONE


@stream_kernel
def fixed_size(function: int) -> int:
    if READ_COILS <= function <= WRITE_REGISTER:
        return RANGE
    if function in (DIAGNOSTICS, WRITE_COILS, WRITE_REGISTERS):
        return RANGE
    if function == MASK_WRITE:
        return 2 + _MASKS
    return 0 if function == REPORT_SERVER_ID else NONE
