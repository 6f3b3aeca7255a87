"""Reads Modbus messages, and pairs replies with their requests.

Follows the Modbus Application Protocol Specification V1.1b3. A reply carries no addresses, so each
connection remembers its open requests. Whatever has a sound header is a message, however wrong its
content: the odd ones are those that matter.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import read_bits, read_words, u8, u16
from loopwarden.core.tables import Access, Action, Fault, Role, Type
from loopwarden.protocols.modbus import umas
from loopwarden.protocols.modbus.addresses import COIL, DISCRETE, ENRON, HOLDING, INPUT
from loopwarden.protocols.modbus.codes import (
    COIL_ON,
    DIAGNOSTICS,
    ENCAPSULATED,
    EXCEPTION_BIT,
    MASK_WRITE,
    MIN_MESSAGE,
    READ_COILS,
    READ_DISCRETE,
    READ_INPUT,
    READ_WRITE,
    REPORT_SERVER_ID,
    UMAS,
    WRITE_COIL,
    WRITE_COILS,
    WRITE_FILE,
    WRITE_REGISTER,
    WRITE_REGISTERS,
)
from loopwarden.protocols.modbus.frames import (
    BYTE_COUNT,
    CHECKSUM,
    RANGE,
    UNIT_AT,
    Framing,
    claimed_size,
    fixed_size,
    frame_size,
    is_plausible,
    rtu_size,
)
from loopwarden.protocols.output import (
    Output,
    add_message,
    add_span,
    add_words,
    current_packet,
    packet_number,
    role_by_sender,
)

# The specification lets a device take up to 16 at once. Beyond this, the oldest is forgotten.
MAX_OPEN_REQUESTS = 64

_STATUS_QUERIES = (7, 11, 12)
_OTHER_READS = (20, 24)
_RESTART, _LISTEN_ONLY, _DEVICE_IDENTIFICATION = 1, 4, 14
_MOST_OWED = 4  # The replies in doubt after overlapping requests, beyond the first.
_ADDRESS_SPACE = 1 << 16

_COUNT_AT = 2  # In the data after the function code.
_ECHOED = WRITE_COIL, WRITE_REGISTER, WRITE_COILS, WRITE_REGISTERS, MASK_WRITE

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
        ("is_rivalled", "?"),  # An unanswered one before it would get a reply that looks the same.
        ("is_reused", "?"),  # Its number is that of the one before, so only order pairs it.
    ],
    align=True,
)
DIALOGUE = np.dtype(
    [
        ("oldest", "i8"),
        ("next", "i8"),
        ("framing", "i8"),
        ("owed", "i8"),
        ("requests", _REQUEST, MAX_OPEN_REQUESTS),
    ],
    align=True,
)


class ModbusState(NamedTuple):
    """The open requests of each connection, with the hooks of `framing`."""

    dialogues: Array

    def message_size(self, data: Array, start: int, packet: Row, dialogue: int) -> int:
        role = role_by_sender(packet["from_server"])
        return frame_size(data, start, role, self.dialogues[dialogue]["framing"])

    def is_convincing(self, data: Array, start: int, packet: Row, dialogue: int) -> bool:
        role = role_by_sender(packet["from_server"])
        size = rtu_size(data, start, role, self.dialogues[dialogue]["framing"])
        return start + size <= len(data) if size else is_plausible(data, start, role)

    def role_of(self, payload: Array, is_datagram: bool) -> int:
        if len(payload) < MIN_MESSAGE or not claimed_size(payload, 0):
            return NONE
        is_reply = is_plausible(payload, 0, Role.REPLY.value)
        is_clear = is_reply != is_plausible(payload, 0, Role.REQUEST.value)
        return role_by_sender(is_reply) if is_clear else NONE

    def read_message(self, data: Array, packet: Row, dialogue: int, output: Output) -> None:
        own, message = self.dialogues[dialogue], add_message(output)
        role = message["role"] = role_by_sender(packet["from_server"])
        is_rtu = rtu_size(data, 0, role, own["framing"]) == len(data)
        if packet["from_server"]:
            own["framing"] = Framing.RTU.value if is_rtu else Framing.HEADER.value
        # An RTU frame has no number, but only its own unit can answer it.
        message["transaction"] = u8(data, 0) if is_rtu else u16(data, 0)
        _read_message(data[:-CHECKSUM] if is_rtu else data[UNIT_AT:], message, own, output)

    def end_dialogue(self, dialogue: int) -> None:
        self.dialogues[dialogue]["oldest"] = self.dialogues[dialogue]["next"]
        self.dialogues[dialogue]["framing"] = Framing.UNKNOWN.value
        self.dialogues[dialogue]["owed"] = 0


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
    if code == UMAS:
        return umas.action_of(subcode)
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
def _read_message(data: Array, message: Row, dialogue: Row, output: Output) -> None:
    """`data` is a unit, a function and its data."""
    role, function, body = message["role"], u8(data, 1), data[2:]
    is_exception = role == Role.REPLY and function >= EXCEPTION_BIT
    message["unit"] = u8(data, 0)
    message["code"] = function - EXCEPTION_BIT if is_exception else function
    message["subcode"] = _subcode(function, body)
    if role == Role.REQUEST:
        message["malformed"] = not _read_request(message, body, output)
        _remember(dialogue, message, packet_number(output))
    else:
        is_asked = _pair(dialogue, message, current_packet(output))
        if not (is_asked or is_exception) and function in _ECHOED:
            _read_echo(message, body, output)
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
    if function == UMAS:
        return umas.operation_of(body)
    if function == MASK_WRITE and len(body) >= RANGE:
        return u16(body, _COUNT_AT) ^ 0xFFFF  # The bits that it sets or clears.
    return u8(body, 0) if function == ENCAPSULATED and len(body) >= 1 else NONE


@stream_kernel
def _read_request(message: Row, body: Array, output: Output) -> bool:
    """Returns whether the request is well formed."""
    code = message["code"]
    is_read = READ_COILS <= code <= READ_INPUT or code == READ_WRITE
    is_single = code in (WRITE_COIL, WRITE_REGISTER, MASK_WRITE)
    if not (is_read or is_single or code in (WRITE_COILS, WRITE_REGISTERS)):
        return True
    if len(body) < RANGE:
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
        return _read_values(body[RANGE:], count, span, output)
    elif code == READ_WRITE:
        if len(body) < 2 * RANGE:
            return False
        count = u16(body, RANGE + _COUNT_AT)
        span = _add_span(output, message, Access.WRITE, u16(body, RANGE), count)
        return _read_values(body[2 * RANGE :], count, span, output)
    return count > 0 and len(body) == fixed_size(code)


@stream_kernel
def _read_echo(message: Row, body: Array, output: Output) -> None:
    """A reply that confirms a write stands in for its request, if that was not seen."""
    if len(body) == fixed_size(message["code"]):
        first = output.filled[0]["spans"]
        _read_request(message, body, output)
        output.spans[first]["role"] = Role.REQUEST.value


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
    if (
        span["space"] == HOLDING
        and len(counted) == BYTE_COUNT + 2 * size
        and _read_enron(counted, span, output)
    ):
        return True
    if count == 0 or len(counted) < BYTE_COUNT + size:
        return False
    agrees = u8(counted, 0) == size and len(counted) == BYTE_COUNT + size
    # A lenient device carries out such a write. Such a reply may belong to another request.
    if not agrees and span["access"] == Access.READ:
        return False
    first = add_words(output, span, span["count"])
    words = output.words[first : first + span["count"]]
    if are_bits:
        read_bits(words, counted[BYTE_COUNT:])
    else:
        read_words(words, counted[BYTE_COUNT:])
    return agrees


@stream_kernel
def _read_enron(counted: Array, span: Row, output: Output) -> bool:
    """Flow computers have integers from 5001 and floats from 7001, of four bytes to a register."""
    thousand, size = span["address"] // 1000, len(counted) - BYTE_COUNT
    if thousand not in (5, 7, 8) or u8(counted, 0) != size or not size:
        return False
    span["space"], span["type"] = ENRON, Type.INT32.value if thousand == 5 else Type.FLOAT32.value
    first = add_words(output, span, size)
    for at in range(size):
        output.words[first + at] = u8(counted, BYTE_COUNT + (at ^ 3))
    return True


@stream_kernel
def _remember(dialogue: Row, message: Row, sent_in: int) -> None:
    requests = dialogue["requests"]
    # Some clients give every request the same number. Unless they were sent together, a reply may
    # then be a late one to the earlier, or the earlier may never get one.
    is_rivalled = False
    for number in range(dialogue["oldest"], dialogue["next"]):
        earlier = requests[number % MAX_OPEN_REQUESTS]
        is_namesake = earlier["open"] and earlier["transaction"] == message["transaction"]
        if is_namesake and earlier["sent_in"] != sent_in:
            earlier["open"] = False
            is_like = earlier["code"] == message["code"] and earlier["count"] == message["count"]
            is_other = (
                earlier["address"] != message["address"] or earlier["unit"] != message["unit"]
            )
            is_rivalled |= is_like and (is_other or earlier["is_rivalled"])
            dialogue["owed"] = min(dialogue["owed"] + is_rivalled, _MOST_OWED)
    request = requests[dialogue["next"] % MAX_OPEN_REQUESTS]
    before = requests[(dialogue["next"] - 1) % MAX_OPEN_REQUESTS]
    request["is_reused"] = before["transaction"] == message["transaction"]
    request["transaction"], request["unit"] = message["transaction"], message["unit"]
    request["code"], request["subcode"] = message["code"], message["subcode"]
    request["address"], request["count"] = message["address"], message["count"]
    request["sent_in"], request["open"], request["is_rivalled"] = sent_in, True, is_rivalled
    dialogue["next"] += 1
    dialogue["oldest"] = max(dialogue["oldest"], dialogue["next"] - MAX_OPEN_REQUESTS)


@stream_kernel
def _pair(dialogue: Row, reply: Row, packet: Row) -> bool:
    """Returns whether any request could be its own."""
    requests = dialogue["requests"]
    for number in range(dialogue["oldest"], dialogue["next"]):
        request = requests[number % MAX_OPEN_REQUESTS]
        if not request["open"]:
            dialogue["oldest"] += number == dialogue["oldest"]
        elif request["transaction"] == reply["transaction"] and request["code"] == reply["code"]:
            request["open"] = False
            if packet["is_out_of_step"] and request["is_reused"]:
                return True
            reply["paired"] = True
            if request["is_reused"] and dialogue["owed"]:
                dialogue["owed"] -= not request["is_rivalled"]
                packet["fault"] = Fault.AMBIGUOUS.value
                return True
            # Some gateways answer with a unit number of their own.
            reply["unit"], reply["subcode"] = request["unit"], request["subcode"]
            reply["address"], reply["count"] = request["address"], request["count"]
            return True
    if dialogue["owed"]:
        dialogue["owed"] -= 1
        reply["paired"], packet["fault"] = True, Fault.AMBIGUOUS.value
    return bool(reply["paired"])
