"""One CIP service: where it reads or writes, and the values that it or its reply carries.

A Logix tag of an atomic type is an array of elements, of which a plain tag is the only one. All
else is a block of bytes: structures, attributes, and replies of vendor classes. A reply names
neither, so reading a request fills a `SERVICE`, with which its reply is read later.
"""

from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.octets import copy, little_u16, little_u32, u8
from loopwarden.core.tables import MAX_ADDRESS, TYPE_BYTES, Access, Action, Role, Type
from loopwarden.protocols.enip import codes
from loopwarden.protocols.enip.actions import action_of, describes_program
from loopwarden.protocols.enip.addresses import BITS, BITS_PER_ELEMENT, BYTES, ELEMENTS
from loopwarden.protocols.enip.codes import SYMBOL_CLASS
from loopwarden.protocols.enip.epath import add_selector, read_path, seal
from loopwarden.protocols.output import Output, add_span, add_words

_MAX_SELECTOR = 64  # Bytes of request data that can still be the address of something.
_TYPE_SIZE, _COUNT_SIZE, _OFFSET_SIZE = 2, 2, 4
_MASK_SIZES = (1, 2, 4, 8)
# Offsets in the data of a Forward Open, and in that of its reply.
_TRANSPORT_AT, _LARGE_TRANSPORT_AT, _TRANSPORT_CLASS = 34, 38, 0x0F
CONSUMED_ID_AT, PRODUCED_ID_AT, OPENED_SIZE = 0, 4, 26
_FIRST_EXPLICIT_CLASS = 2
_ORIGIN_MASK = 0x7FFFFFFF


class Expects(IntEnum):
    """What the data of the reply will be."""

    NOTHING = 0
    TAG = 1
    BYTES = 2
    MESSAGING = 3  # The IDs of a connection for explicit messages.
    STREAMS = 4  # The IDs of a connection for I/O.


SERVICE = np.dtype(
    [
        ("area", "i8"),  # For a Forward Open, a digest of what it connects to.
        ("address", "i4"),  # Or NONE.
        ("offset", "i4"),  # Of a fragment, in bytes.
        ("count", "u2"),  # Of elements, or of the services in a multiple-service packet.
        ("class", "u2"),
        ("code", "u1"),
        ("action", "u1"),
        ("expects", "u1"),
    ],
    align=True,
)


@stream_kernel
def read_request(data: Array, start: int, end: int, path: Row, asked: Row, output: Output) -> int:
    """Fill `asked` and add spans. Returns where the request data starts, or NONE if malformed."""
    code = u8(data, start) if start < end else 0
    asked["code"], asked["action"] = code & ~codes.REPLY_BIT, Action.OTHER.value
    asked["address"], asked["expects"] = NONE, Expects.NOTHING.value
    asked["class"] = asked["count"] = asked["offset"] = 0
    path["start"] = NONE
    body_at = start + 2 + 2 * u8(data, start + 1) if start + 2 <= end else end + 1
    if body_at > end or code & codes.REPLY_BIT:
        return NONE
    words, filled = output.words, output.filled[0]
    is_sound = read_path(data, start + 2, body_at, words, filled["words"], path)
    body, target = data[body_at:end], path["class"]
    action = action_of(code, target, body)
    asked["class"], asked["action"] = target, action.value
    is_vendors = code >= codes.FIRST_VENDOR_SERVICE
    is_access = action in (Action.READ, Action.WRITE) or _is_vendor_query(asked, body)
    is_access = is_access and is_sound and target not in (0, codes.PCCC)
    selects = action != Action.WRITE and (is_vendors or code == codes.GET_LIST)
    has_values = not describes_program(target)
    has_values = has_values and not (selects and len(body) > _MAX_SELECTOR)
    if is_access and selects and has_values:
        add_selector(code, body, words, path)
    asked["area"] = seal(path, words)
    filled["words"] = path["end"]

    if action == Action.CONNECT:
        is_sound = _read_forward_open(body, asked) and is_sound
    elif is_access:
        asked["address"], asked["count"] = min(max(path["index"], 0), MAX_ADDRESS), 1
        if target == SYMBOL_CLASS and is_vendors:
            is_sound = _read_tag_request(body, path["start"], asked, output)
        else:
            _read_block_request(body, path["start"], has_values, asked, output)
    return body_at if is_sound else NONE


@stream_kernel
def _is_vendor_query(asked: Row, body: Array) -> bool:
    """A service that nobody has described. With no data to act on, it probably only asks."""
    is_vendors = asked["class"] >= codes.FIRST_VENDOR_CLASS
    is_vendors = is_vendors and asked["code"] >= codes.FIRST_VENDOR_SERVICE
    return bool(is_vendors and asked["action"] == Action.OTHER and len(body) == 0)


@stream_kernel
def _read_block_request(
    body: Array, path: int, has_values: bool, asked: Row, output: Output
) -> None:
    access = Access.WRITE if asked["action"] == Action.WRITE else Access.READ
    span = _add_span(output, Role.REQUEST, access, path)
    _place_block(span, asked)
    if has_values and access == Access.READ:
        asked["expects"] = Expects.BYTES.value
    elif has_values and asked["code"] != codes.SET_LIST:
        _add_values(span, 0, Type.RAW.value, body, len(body), output)


@stream_kernel
def _read_tag_request(body: Array, path: int, asked: Row, output: Output) -> bool:
    code, is_write = asked["code"], asked["action"] == Action.WRITE
    if code == codes.MODIFY:
        return _read_masks(body, path, asked, output)
    span = _add_span(output, Role.REQUEST, Access.WRITE if is_write else Access.READ, path)
    span["space"], span["area"], span["address"] = ELEMENTS, asked["area"], asked["address"]
    count_at = _type_size(body) if is_write else 0
    is_fragment = code in (codes.READ_FRAGMENT, codes.WRITE_FRAGMENT)
    values_at = count_at + _COUNT_SIZE + (_OFFSET_SIZE if is_fragment else 0)
    if len(body) < values_at:
        return False
    asked["count"] = span["count"] = little_u16(body, count_at)
    if is_fragment:
        asked["offset"] = min(little_u32(body, count_at + _COUNT_SIZE), MAX_ADDRESS)
    if not is_write:
        asked["expects"] = Expects.TAG.value
        return True
    return _read_typed(u8(body, 0), body[values_at:], asked, is_fragment, span, output)


@stream_kernel
def _type_size(typed: Array) -> int:
    """A type is its code and, for a structure, the size of a handle and that handle."""
    is_structure = len(typed) >= _TYPE_SIZE and u8(typed, 0) == codes.STRUCTURE
    return _TYPE_SIZE + (u8(typed, 1) if is_structure else 0)


@stream_kernel
def _read_typed(
    type_code: int, values: Array, asked: Row, is_part: bool, span: Row, output: Output
) -> bool:
    """Give `span` the values of a tag. Returns whether they are as many as were asked for."""
    kind, offset = codes.TYPES[type_code], asked["offset"]
    if kind == Type.RAW:
        _place_block(span, asked)
        _add_values(span, offset, kind, values, len(values), output)
        return True
    size = TYPE_BYTES[kind]
    skipped = (offset + size - 1) // size  # Elements, with one that the fragment starts within.
    values = values[skipped * size - offset :]
    count = min(len(values) // size, asked["count"] - skipped)
    span["space"], span["area"] = ELEMENTS, asked["area"]
    _add_values(span, min(asked["address"] + skipped, MAX_ADDRESS), kind, values, count, output)
    return bool(count == asked["count"] - skipped or is_part)


@stream_kernel
def _read_masks(body: Array, path: int, asked: Row, output: Output) -> bool:
    """Read-modify-write sets the bits of one mask and clears those that are not in the other."""
    size = little_u16(body, 0) if len(body) >= _COUNT_SIZE else 0
    is_sound = size in _MASK_SIZES and len(body) >= _COUNT_SIZE + 2 * size
    sets, keeps = body[_COUNT_SIZE:], body[_COUNT_SIZE + size :]
    # That is how a BOOL is written.
    is_bool = is_sound and size == 1 and (u8(sets, 0) | ~u8(keeps, 0)) & 0xFF == 1
    first_bit = min(asked["address"] * BITS_PER_ELEMENT, MAX_ADDRESS)
    space, address = (ELEMENTS, asked["address"]) if is_bool else (BITS, first_bit)
    span, following = output.spans[0], NONE
    for bit in range(8 * size if is_sound else 0):
        is_kept = u8(keeps, bit // 8) >> bit % 8 & 1
        if is_kept and not u8(sets, bit // 8) >> bit % 8 & 1:
            continue
        if bit != following:
            span = _add_span(output, Role.REQUEST, Access.WRITE, path)
            span["space"], span["area"] = space, asked["area"]
            span["address"], span["count"], span["type"] = address + bit, 0, Type.BOOL.value
            span["values"] = output.filled[0]["words"]
        output.words[output.filled[0]["words"]] = is_kept
        output.filled[0]["words"] += 1
        span["count"] += 1
        following = bit + 1
    if following == NONE:
        asked["address"] = NONE
    return is_sound


@stream_kernel
def _read_forward_open(body: Array, asked: Row) -> bool:
    if asked["code"] == codes.FORWARD_CLOSE:
        return True
    transport_at = _TRANSPORT_AT if asked["code"] == codes.FORWARD_OPEN else _LARGE_TRANSPORT_AT
    path_at = transport_at + 2
    if len(body) < path_at or len(body) < path_at + 2 * u8(body, transport_at + 1):
        return False
    origin = 0
    for position in range(path_at, path_at + 2 * u8(body, transport_at + 1), 2):
        origin = mix(origin, little_u16(body, position))
    is_explicit = u8(body, transport_at) & _TRANSPORT_CLASS >= _FIRST_EXPLICIT_CLASS
    asked["area"] = origin & _ORIGIN_MASK
    asked["expects"] = Expects.MESSAGING.value if is_explicit else Expects.STREAMS.value
    return True


@stream_kernel
def read_reply(body: Array, status: int, asked: Row, output: Output) -> bool:
    """Add the values in the data of a reply. Returns whether it is well formed."""
    if not len(body) or asked["expects"] == Expects.NOTHING:
        return True
    span = _add_span(output, Role.REPLY, Access.READ, NONE)
    if asked["expects"] == Expects.TAG:
        values, is_part = body[_type_size(body) :], status == codes.PARTIAL
        return _read_typed(u8(body, 0), values, asked, is_part, span, output)
    _place_block(span, asked)
    _add_values(span, 0, Type.RAW.value, body, len(body), output)
    return True


@stream_kernel
def _add_span(output: Output, role: Role, access: Access, path: int) -> Row:
    span = add_span(output)
    span["role"], span["access"] = role.value, access.value
    span["path"], span["address"], span["count"] = path, 0, 1
    return span


@stream_kernel
def _place_block(span: Row, asked: Row) -> None:
    """Each element of an array of structures is an area of its own."""
    span["space"], span["area"] = BYTES, asked["area"] + asked["address"]
    span["address"], span["count"] = 0, 1


@stream_kernel
def _add_values(
    span: Row, address: int, kind: int, values: Array, count: int, output: Output
) -> None:
    if count > 0:
        span["address"], span["count"], span["type"] = address, count, kind
        size = count * TYPE_BYTES[kind]
        start = add_words(output, span, size)
        copy(output.words[start : start + size], values)
