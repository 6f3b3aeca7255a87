"""EtherNet/IP's implicit messages: I/O datagrams, and which stream each belongs to.

A datagram names only its connection ID. One that is new continues a stream of the same producer,
consumer and size that has missed its turn. Among several, it is the one whose Forward Open had the
same path or, failing that, whose last payload is most alike. Otherwise it starts a stream.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.octets import copy, little_u16, little_u32
from loopwarden.base.times import SECOND
from loopwarden.core.hosts import Hosts, is_multicast
from loopwarden.core.plant import IoStream
from loopwarden.core.tables import Access, Action, Fault, Role, Type
from loopwarden.protocols.enip.addresses import IO_BYTES
from loopwarden.protocols.enip.stream_names import (
    KEPT_BYTES,
    MAX_STREAMS,
    MULTICAST,
    NUMBER_BITS,
    SIZE_BITS,
    stream_area,
    stream_key,
)
from loopwarden.protocols.output import Output, add_message, add_span, add_words

# Offsets in a datagram. The data item starts with a count that rises when the data is new.
_ID_AT, _SEQUENCE_AT, _DATA_SIZE_AT, _DATA_AT = 6, 10, 16, 18
_COUNT_SIZE = 2

_SLOTS = 4 * MAX_STREAMS
_MISSED_TURN = 0.75  # Of a stream's interval. A reconnection takes at least this long.
_SETTLED_PACKETS, _UNSETTLED_PAUSE = 4, 4 * SECOND  # Before that many, the interval is unknown.
_IDLE_LIMIT = 60 * SECOND  # When the table is full, a stream as quiet as this gives way.
# These two bound the work that a datagram with an invented ID can cause.
_MOST_KIN = 512  # Streams between one producer and one consumer.
_VACANCY_TRIES = 8
_SAME_ORIGIN, _SAME_ID = 4 * KEPT_BYTES, 2 * KEPT_BYTES  # Worth that many equal bytes.

_STREAM = np.dtype(
    [
        ("producer", "i8"),
        ("area", "i8"),
        ("connection", "i8"),
        ("former", "i8"),  # The ID before. If that speaks again, it was never replaced.
        ("rival", "i8"),  # The ID that was then taken for its successor.
        ("origin", "i8"),
        ("began", "i8"),  # Of the packets under this ID.
        ("seen", "i8"),
        ("packets", "i8"),
        ("chain", "i8"),  # The slot that its producer and consumer select.
        ("next", "i8"),  # The next row of that chain, or NONE.
        ("named", "?"),  # By the model, so it never gives way.
        ("payload", "u1", KEPT_BYTES),
    ],
    align=True,
)
_OPENING = np.dtype([("producer", "i8"), ("connection", "i8"), ("origin", "i8")])


class Streams(NamedTuple):
    """The I/O streams that have been seen, and the tables that find them."""

    rows: Array
    turn: Array  # Counts the rows that have been considered for a new stream, in a circle.
    chains: Array  # The first row of each, or NONE.
    recent: Array  # The row that a producer and an ID last led to, in the slot that they select.
    openings: Array  # What the latest Forward Opens connected to, in the same way.

    @classmethod
    def knowing(cls, known: Sequence[IoStream], hosts: Hosts) -> "Streams":
        rows = np.zeros(2 * MAX_STREAMS, _STREAM)
        rows["chain"], known = NONE, known[:MAX_STREAMS]
        turn, chains = np.array([len(known)]), np.full(_SLOTS, NONE)
        streams = cls(rows, turn, chains, np.zeros(_SLOTS, np.int32), np.zeros(_SLOTS, _OPENING))
        for number, stream in enumerate(known):
            _settle(streams, number, hosts.key(stream.producer), stream_key(stream.path, hosts))
            row = rows[number]
            row["connection"], row["origin"] = stream.connection, stream.origin
            row["named"] = True
            payload = bytes.fromhex(stream.payload)[:KEPT_BYTES]
            row["payload"][: len(payload)] = list(payload)
        return streams


@stream_kernel
def _slot(producer: int, connection: int) -> int:
    return mix(mix(0, producer), connection) % _SLOTS


@stream_kernel
def note_opening(openings: Array, producer: int, connection: int, origin: int) -> None:
    opening = openings[_slot(producer, connection)]
    opening["producer"], opening["connection"], opening["origin"] = producer, connection, origin


@stream_kernel
def read_datagram(data: Array, packet: Row, streams: Streams, output: Output) -> None:
    """Add the message and the payload of a packet whose server is its producer."""
    message, end = add_message(output), _DATA_AT + little_u16(data, _DATA_SIZE_AT)
    message["role"], message["action"] = Role.UNSOLICITED.value, Action.IO.value
    message["connection"] = connection = little_u32(data, _ID_AT)
    message["transaction"] = little_u32(data, _SEQUENCE_AT)
    if end > len(data):
        message["malformed"] = packet["fault"] == Fault.NONE
        return
    payload, producer = data[_DATA_AT + _COUNT_SIZE : end], packet["server"]
    slot = _slot(producer, connection)
    opening = streams.openings[slot]
    is_opened = opening["producer"] == producer and opening["connection"] == connection
    origin = opening["origin"] if is_opened else NONE
    consumer = MULTICAST if is_multicast(packet["client"]) else packet["client"]
    family = stream_area(consumer, len(payload), 0)

    stream = streams.rows[streams.recent[slot]]
    is_same = stream["connection"] == connection and origin in (NONE, stream["origin"])
    if not (is_same and _is_kin(stream, producer, family, True)):
        row = _find(streams, producer, family, connection, origin, payload, packet["time"])
        if row == NONE:
            packet["fault"] = Fault.UNTRACKED.value
            return
        streams.recent[slot], stream = row, streams.rows[row]
    if not stream["packets"] or packet["time"] < stream["began"]:
        stream["began"], stream["packets"] = packet["time"], 0
    stream["seen"] = packet["time"]
    stream["packets"] += 1
    copy(stream["payload"], payload)

    message["subcode"] = stream["origin"]
    span = add_span(output)
    span["role"], span["access"] = Role.UNSOLICITED.value, Access.READ.value
    span["space"], span["area"], span["type"] = IO_BYTES, stream["area"], Type.RAW.value
    span["address"], span["count"] = 0, len(payload)
    start = add_words(output, span, len(payload))
    copy(output.words[start : start + len(payload)], payload)


@stream_kernel
def _is_kin(stream: Row, producer: int, family: int, any_size: bool) -> bool:
    """Whether it has that producer, consumer and size. Some connections vary their size."""
    ignored = NUMBER_BITS + (SIZE_BITS if any_size else 0)
    return bool(stream["producer"] == producer and (stream["area"] ^ family) >> ignored == 0)


@stream_kernel
def _find(
    streams: Streams,
    producer: int,
    family: int,
    connection: int,
    origin: int,
    payload: Array,
    time: int,
) -> int:
    """The row of the stream that a connection is or becomes, or NONE if there is no room."""
    best, best_score, number = NONE, -_SAME_ORIGIN - 1, 0
    following, kin, idle = streams.chains[_chain(producer, family)], 0, NONE
    while following != NONE:
        row, stream = following, streams.rows[following]
        following, kin = stream["next"], kin + 1
        idle = row if _gives_way(stream, time) else idle
        is_live = stream["connection"] == connection and not _has_paused(stream, time)
        if not _is_kin(stream, producer, family, is_live):
            continue
        number = max(number, stream["area"] - family + 1)
        has_id = connection in (stream["connection"], stream["former"])
        if has_id or (stream["rival"] != connection and _has_paused(stream, time)):
            score = _SAME_ID * has_id + _likeness(stream, origin, payload)
            if score > best_score:
                best, best_score = row, score
    if best == NONE:
        if number < 1 << NUMBER_BITS:
            best = _vacancy(streams, time) if kin < _MOST_KIN else idle
        if best == NONE:
            return NONE
        _settle(streams, best, producer, family + number)
    stream = streams.rows[best]
    if stream["former"] == connection:
        stream["rival"], stream["former"] = stream["connection"], NONE
    elif stream["connection"] != connection:
        stream["former"] = stream["connection"]
    if stream["connection"] != connection:
        stream["connection"], stream["packets"] = connection, 0
    if origin != NONE:
        stream["origin"] = origin
    return best


@stream_kernel
def _has_paused(stream: Row, time: int) -> bool:
    pause = abs(time - stream["seen"])
    if stream["packets"] < _SETTLED_PACKETS:
        return bool(pause > _UNSETTLED_PAUSE)
    return bool(pause * (stream["packets"] - 1) > _MISSED_TURN * (stream["seen"] - stream["began"]))


@stream_kernel
def _likeness(stream: Row, origin: int, payload: Array) -> int:
    score = 0
    if origin != NONE and stream["origin"] != NONE:
        score = _SAME_ORIGIN if origin == stream["origin"] else -_SAME_ORIGIN
    for index in range(min(len(payload), KEPT_BYTES)):
        score += stream["payload"][index] == payload[index]
    return score


@stream_kernel
def _gives_way(stream: Row, time: int) -> bool:
    return bool(not stream["named"] and abs(time - stream["seen"]) > _IDLE_LIMIT)


@stream_kernel
def _vacancy(streams: Streams, time: int) -> int:
    for _ in range(_VACANCY_TRIES):
        row = int(streams.turn[0] % len(streams.rows))
        streams.turn[0] += 1
        if streams.rows[row]["chain"] == NONE or _gives_way(streams.rows[row], time):
            return row
    return NONE


@stream_kernel
def _chain(producer: int, area: int) -> int:
    return _slot(producer, area >> SIZE_BITS + NUMBER_BITS)


@stream_kernel
def _settle(streams: Streams, row: int, producer: int, area: int) -> None:
    """Give a row to a new stream, and move it to the end of that one's chain."""
    stream = streams.rows[row]
    if stream["chain"] != NONE:
        _relink(streams, stream["chain"], row, stream["next"])
    stream["producer"], stream["area"] = producer, area
    stream["connection"] = stream["former"] = stream["rival"] = stream["origin"] = NONE
    stream["chain"], stream["next"] = _chain(producer, area), NONE
    _relink(streams, stream["chain"], NONE, row)


@stream_kernel
def _relink(streams: Streams, chain: int, old: int, new: int) -> None:
    """Make the link of a chain that leads to row `old` lead to row `new`."""
    row = streams.chains[chain]
    if row == old:
        streams.chains[chain] = new
        return
    while streams.rows[row]["next"] != old:
        row = streams.rows[row]["next"]
    streams.rows[row]["next"] = new
