"""Modbus/TCP: finding messages in a stream of bytes, and reading them.

Follows the Modbus Application Protocol Specification V1.1b3. A reply carries no addresses, so each
connection remembers its open requests. Whatever has a sound header is a message, however wrong its
content: the odd ones are those that matter.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import read_bits, read_words, u8, u16
from loopwarden.core.tables import Access, Action, Role
from loopwarden.protocols.modbus.addresses import COIL, DISCRETE, HOLDING, INPUT
from loopwarden.protocols.modbus.codes import (
    COIL_ON,
    DIAGNOSTICS,
    ENCAPSULATED,
    EXCEPTION_BIT,
    MASK_WRITE,
    MAX_MESSAGE,
    MIN_MESSAGE,
    READ_COILS,
    READ_DISCRETE,
    READ_INPUT,
    READ_WRITE,
    REPORT_SERVER_ID,
    WRITE_COIL,
    WRITE_COILS,
    WRITE_FILE,
    WRITE_REGISTER,
    WRITE_REGISTERS,
)
from loopwarden.protocols.output import (
    Output,
    add_message,
    add_span,
    add_words,
    packet_number,
    role_by_sender,
)

# The specification lets a device take up to 16 at once. Beyond this, the oldest is forgotten.
MAX_OPEN_REQUESTS = 64

_STATUS_QUERIES = (7, 11, 12)
_OTHER_READS = (20, 24)
_RESTART, _LISTEN_ONLY, _DEVICE_IDENTIFICATION = 1, 4, 14
_ADDRESS_SPACE = 1 << 16

# Offsets in a message.
_PROTOCOL_AT, _LENGTH_AT, _UNIT_AT, _FUNCTION_AT, _DATA_AT = 2, 4, 6, 7, 8
# Sizes of, and offsets in, the data after the function code.
_RANGE, _COUNT_AT, _MASKS = 4, 2, 4
_BYTE_COUNT = 1

_REQUEST = np.dtype(
    [
        ("sent_in", "i8"),  # The number of its packet.
        ("address", "i4"),
        ("subcode", "i4"),
        ("count", "u2"),
        ("transaction", "u2"),
        ("unit", "u1"),
        ("code", "u1"),
        ("open", "?"),
    ],
    align=True,
)
DIALOGUE = np.dtype(
    [("oldest", "i8"), ("next", "i8"), ("requests", _REQUEST, MAX_OPEN_REQUESTS)], align=True
)


class ModbusState(NamedTuple):
    """The open requests of each connection, with the hooks of `framing`."""

    dialogues: Array

    def message_size(self, data: Array, start: int) -> int:
        return _claimed_size(data, start) if start + MIN_MESSAGE <= len(data) else NONE

    def is_convincing(self, data: Array, start: int, from_server: bool) -> bool:
        return _is_convincing(data, start, len(data), role_by_sender(from_server))

    def read_message(self, data: Array, packet: Row, dialogue: int, output: Output) -> None:
        role = role_by_sender(packet["from_server"])
        _read_message(data, role, packet_number(output), self.dialogues[dialogue], output)

    def end_dialogue(self, dialogue: int) -> None:
        self.dialogues[dialogue]["oldest"] = self.dialogues[dialogue]["next"]


@stream_kernel
def _claimed_size(data: Array, start: int) -> int:
    """The size of the message at `start` by its header, or 0 if that is no Modbus header."""
    size = _UNIT_AT + u16(data, start + _LENGTH_AT)
    is_header = u16(data, start + _PROTOCOL_AT) == 0 and MIN_MESSAGE <= size <= MAX_MESSAGE
    return size if is_header else 0


@stream_kernel
def _is_convincing(data: Array, start: int, end: int, role: int) -> bool:
    """Whether a header that was found by searching has a function that fits its length.

    Location values, which are mostly small, often pass for a header, but not for this.
    """
    function = u8(data, start + _FUNCTION_AT)
    size = _claimed_size(data, start) - _DATA_AT
    body = start + _DATA_AT
    if function > EXCEPTION_BIT:
        return role == Role.REPLY and size == 1
    byte_count_at = _byte_count_at(function, role)
    if byte_count_at == NONE:
        return size == _fixed_size(function)
    if size <= byte_count_at + _BYTE_COUNT:
        return False
    if body + byte_count_at >= end:
        return True  # Judged again when more of it has arrived.
    return u8(data, body + byte_count_at) == size - byte_count_at - _BYTE_COUNT


@stream_kernel
def _byte_count_at(function: int, role: int) -> int:
    if role == Role.REPLY:
        counted = READ_COILS <= function <= READ_INPUT or function in (READ_WRITE, REPORT_SERVER_ID)
        return 0 if counted else NONE
    if function in (WRITE_COILS, WRITE_REGISTERS):
        return _RANGE
    return 2 * _RANGE if function == READ_WRITE else NONE


@stream_kernel
def _fixed_size(function: int) -> int:
    if READ_COILS <= function <= WRITE_REGISTER:
        return _RANGE
    if function in (DIAGNOSTICS, WRITE_COILS, WRITE_REGISTERS):
        return _RANGE
    if function == MASK_WRITE:
        return 2 + _MASKS
    return 0 if function == REPORT_SERVER_ID else NONE


@stream_kernel
def _action(code: int, subcode: int) -> Action:
    if READ_COILS <= code <= READ_INPUT or code in _OTHER_READS:
        return Action.READ
    if code in (WRITE_COIL, WRITE_REGISTER, WRITE_COILS, WRITE_REGISTERS):
        return Action.WRITE
    if code in (MASK_WRITE, READ_WRITE, WRITE_FILE):
        return Action.WRITE
    if code == REPORT_SERVER_ID or (code == ENCAPSULATED and subcode == _DEVICE_IDENTIFICATION):
        return Action.IDENTIFY
    if code == DIAGNOSTICS and subcode == _RESTART:
        return Action.RESTART
    if code == DIAGNOSTICS and subcode == _LISTEN_ONLY:
        return Action.LISTEN_ONLY
    return Action.DIAGNOSE if code == DIAGNOSTICS or code in _STATUS_QUERIES else Action.OTHER


@stream_kernel
def _table(code: int) -> int:
    if code in (READ_COILS, WRITE_COIL, WRITE_COILS):
        return COIL
    if code == READ_DISCRETE:
        return DISCRETE
    return INPUT if code == READ_INPUT else HOLDING


@stream_kernel
def _read_message(data: Array, role: int, sent_in: int, dialogue: Row, output: Output) -> None:
    """Add the message that `data` is, and its spans, to `output`."""
    function, body = u8(data, _FUNCTION_AT), data[_DATA_AT:]
    is_exception = role == Role.REPLY and function >= EXCEPTION_BIT
    message = add_message(output)
    message["role"] = role
    message["transaction"] = u16(data, 0)
    message["unit"] = u8(data, _UNIT_AT)
    message["code"] = function - EXCEPTION_BIT if is_exception else function
    message["subcode"] = _subcode(function, body)
    if role == Role.REQUEST:
        message["malformed"] = not _read_request(message, body, output)
        _remember(dialogue, message, sent_in)
    else:
        _pair(dialogue, message)
        if is_exception:
            message["exception"] = u8(body, 0) if len(body) else 0
            message["malformed"] = len(body) != 1
        else:
            message["malformed"] = not _read_reply(message, body, output)
    message["action"] = _action(message["code"], message["subcode"]).value


@stream_kernel
def _subcode(function: int, body: Array) -> int:
    if function == DIAGNOSTICS and len(body) >= 2:
        return u16(body, 0)
    return u8(body, 0) if function == ENCAPSULATED and len(body) >= 1 else NONE


@stream_kernel
def _read_request(message: Row, body: Array, output: Output) -> bool:
    """Returns whether the request is well formed."""
    code = message["code"]
    is_read = READ_COILS <= code <= READ_INPUT or code == READ_WRITE
    is_single = code in (WRITE_COIL, WRITE_REGISTER, MASK_WRITE)
    if not (is_read or is_single or code in (WRITE_COILS, WRITE_REGISTERS)):
        return True
    if len(body) < _RANGE:
        return False
    address, count = u16(body, 0), 1 if is_single else u16(body, _COUNT_AT)
    message["address"], message["count"] = address, count
    span = _add_span(output, message, Access.READ if is_read else Access.WRITE, address, count)

    if code == WRITE_REGISTER:
        output.words[add_words(output, span, 1)] = u16(body, _COUNT_AT)
    elif code == WRITE_COIL:
        if u16(body, _COUNT_AT) not in (0, COIL_ON):
            return False
        output.words[add_words(output, span, 1)] = u16(body, _COUNT_AT) == COIL_ON
    elif code in (WRITE_COILS, WRITE_REGISTERS):
        return _read_values(body[_RANGE:], count, span, output)
    elif code == READ_WRITE:
        if len(body) < 2 * _RANGE:
            return False
        count = u16(body, _RANGE + _COUNT_AT)
        span = _add_span(output, message, Access.WRITE, u16(body, _RANGE), count)
        return _read_values(body[2 * _RANGE :], count, span, output)
    return count > 0 and len(body) == _fixed_size(code)


@stream_kernel
def _read_reply(message: Row, body: Array, output: Output) -> bool:
    """Returns whether the reply is well formed."""
    code = message["code"]
    if message["address"] == NONE or not (READ_COILS <= code <= READ_INPUT or code == READ_WRITE):
        return True
    span = _add_span(output, message, Access.READ, message["address"], message["count"])
    return _read_values(body, message["count"], span, output)


@stream_kernel
def _add_span(output: Output, message: Row, access: Access, address: int, count: int) -> Row:
    span = add_span(output)
    span["area"], span["role"] = message["unit"], message["role"]
    span["space"], span["access"] = _table(message["code"]), access.value
    span["address"], span["count"] = address, min(count, _ADDRESS_SPACE - address)
    return span


@stream_kernel
def _read_values(counted: Array, count: int, span: Row, output: Output) -> bool:
    """Read a byte count and `count` values after it. Returns whether all the sizes agree."""
    are_bits = span["space"] in (COIL, DISCRETE)
    size = (count + 7) // 8 if are_bits else 2 * count
    if count == 0 or len(counted) < _BYTE_COUNT + size:
        return False
    agrees = u8(counted, 0) == size and len(counted) == _BYTE_COUNT + size
    # A lenient device carries out such a write. Such a reply may belong to another request.
    if not agrees and span["access"] == Access.READ:
        return False
    first = add_words(output, span, span["count"])
    words = output.words[first : first + span["count"]]
    if are_bits:
        read_bits(words, counted[_BYTE_COUNT:])
    else:
        read_words(words, counted[_BYTE_COUNT:])
    return agrees


@stream_kernel
def _remember(dialogue: Row, message: Row, sent_in: int) -> None:
    requests = dialogue["requests"]
    # Some clients give every request the same number. One that is asked again was given up on,
    # unless both were sent together.
    for number in range(dialogue["oldest"], dialogue["next"]):
        earlier = requests[number % MAX_OPEN_REQUESTS]
        if earlier["transaction"] == message["transaction"]:
            earlier["open"] &= earlier["sent_in"] == sent_in
    request = requests[dialogue["next"] % MAX_OPEN_REQUESTS]
    request["transaction"], request["unit"] = message["transaction"], message["unit"]
    request["code"], request["subcode"] = message["code"], message["subcode"]
    request["address"], request["count"] = message["address"], message["count"]
    request["sent_in"], request["open"] = sent_in, True
    dialogue["next"] += 1
    dialogue["oldest"] = max(dialogue["oldest"], dialogue["next"] - MAX_OPEN_REQUESTS)


@stream_kernel
def _pair(dialogue: Row, reply: Row) -> None:
    requests = dialogue["requests"]
    for number in range(dialogue["oldest"], dialogue["next"]):
        request = requests[number % MAX_OPEN_REQUESTS]
        if not request["open"]:
            dialogue["oldest"] += number == dialogue["oldest"]
        elif request["transaction"] == reply["transaction"] and request["code"] == reply["code"]:
            request["open"] = False
            reply["paired"] = True
            # Some gateways answer with a unit number of their own.
            reply["unit"], reply["subcode"] = request["unit"], request["subcode"]
            reply["address"], reply["count"] = request["address"], request["count"]
            return
