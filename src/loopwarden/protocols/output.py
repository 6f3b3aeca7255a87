"""The tables that a protocol's kernel fills.

Kernels cannot allocate, so the tables are made beforehand, and a packet is decoded only while there
is room for the most that it could hold. `add_message`, `add_span` and `add_words` each take the
next free place.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.core.tables import MESSAGE, SPAN, Batch, Quality, Role, Type

_FILLED = np.dtype(
    [
        ("earlier_packets", "i8"),  # In all chunks before this one.
        ("packets", "i8"),
        ("messages", "i8"),
        ("spans", "i8"),
        ("words", "i8"),
    ]
)
# The most that one byte of payload can give: two runs of bits in a pair of masks, or 8 coils.
_ROWS_PER_BYTE, _WORDS_PER_BYTE = 2, 8
_WAITING_MESSAGES = 2  # One on either side of a segment may be completed by it.
# Ordinary traffic gives less. A batch ends early if these do not suffice.
_USUAL_BYTES_PER_MESSAGE, _USUAL_BYTES_PER_SPAN, _USUAL_BYTES_PER_WORD = 64, 20, 1


class Output(NamedTuple):
    """The tables of a batch that is being made, and how far each is filled."""

    packets: Array
    messages: Array
    spans: Array
    words: Array
    filled: Array


def allocate(packets: Array, first: int, earlier: int, sizes: Array, largest: int) -> Output:
    """Tables for the packets from `first` on, which have these sizes.

    They have room for usual content of all, and for any content of one.
    """
    all_bytes, most_bytes = int(sizes.sum()), int(sizes.max()) + _WAITING_MESSAGES * largest
    reserve = most_bytes * _ROWS_PER_BYTE
    filled = np.zeros(1, _FILLED)
    filled["earlier_packets"], filled["packets"] = earlier, first
    return Output(
        packets,
        np.empty(all_bytes // _USUAL_BYTES_PER_MESSAGE + reserve, MESSAGE),
        np.empty(all_bytes // _USUAL_BYTES_PER_SPAN + reserve, SPAN),
        np.empty(all_bytes // _USUAL_BYTES_PER_WORD + most_bytes * _WORDS_PER_BYTE, np.uint16),
        filled,
    )


def as_batch(output: Output) -> Batch:
    filled = output.filled[0]
    return Batch(
        output.packets[: filled["packets"]],
        output.messages[: filled["messages"]],
        output.spans[: filled["spans"]],
        output.words[: filled["words"]],
        first_frame=1,
    )


@stream_kernel
def current_packet(output: Output) -> Row:
    return output.packets[output.filled[0]["packets"]]


@stream_kernel
def packet_number(output: Output) -> int:
    """That of the current packet among all that the decoder has been given."""
    return int(output.filled[0]["earlier_packets"] + output.filled[0]["packets"])


@stream_kernel
def has_room(output: Output, segment_bytes: int, largest_message: int) -> bool:
    payload_bytes = segment_bytes + _WAITING_MESSAGES * largest_message
    filled, rows = output.filled[0], payload_bytes * _ROWS_PER_BYTE
    return bool(
        filled["messages"] + rows <= len(output.messages)
        and filled["spans"] + rows <= len(output.spans)
        and filled["words"] + payload_bytes * _WORDS_PER_BYTE <= len(output.words)
    )


@stream_kernel
def add_message(output: Output) -> Row:
    filled = output.filled[0]
    message = output.messages[filled["messages"]]
    message["packet"] = filled["packets"]
    message["subcode"] = message["address"] = message["path"] = message["exception"] = NONE
    message["transaction"] = message["connection"] = message["count"] = 0
    message["unit"] = message["command"] = message["code"] = 0
    message["malformed"] = message["paired"] = message["one_way"] = message["inner"] = False
    message["services"] = 1
    filled["messages"] += 1
    return message


@stream_kernel
def add_span(output: Output) -> Row:
    filled = output.filled[0]
    span = output.spans[filled["spans"]]
    span["packet"] = filled["packets"]
    span["values"] = span["path"] = NONE
    span["type"], span["quality"] = Type.RAW.value, Quality.GOOD.value
    filled["spans"] += 1
    return span


@stream_kernel
def add_words(output: Output, span: Row, size: int) -> int:
    """Make room for the values of `span`, and return where they start."""
    filled = output.filled[0]
    span["values"] = filled["words"]
    filled["words"] += size
    return int(span["values"])


@stream_kernel
def swap_ends(packet: Row) -> None:
    """Take its client for its server, and the other way round."""
    packet["client"], packet["server"] = packet["server"], packet["client"]
    packet["client_port"], packet["server_port"] = packet["server_port"], packet["client_port"]
    packet["from_server"] = not packet["from_server"]


@stream_kernel
def role_by_sender(from_server: bool) -> int:
    """For protocols in which clients only ask, and servers only answer."""
    return Role.REPLY.value if from_server else Role.REQUEST.value
