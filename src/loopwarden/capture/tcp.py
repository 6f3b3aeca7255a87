"""TCP connections and their reassembly.

Each direction keeps its latest bytes in a ring, indexed by sequence number, with a mark for each:
absent, waiting to become part of a message, or done. A segment is placed where it belongs and the
waiting bytes around it are offered to the protocol at once. So nothing waits for a lost segment,
a late one still completes its message, and a repeated one is recognised.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.octets import copy, fill
from loopwarden.base.times import SECOND
from loopwarden.core.tables import Fault

PIECE = 1000  # The most that may be placed at once.
IDLE_LIMIT = 3600 * SECOND  # Far above any polling period.
_BUCKET = 8
_ABSENT, _WAITING, _DONE = 0, 1, 2
_SEQUENCE_SPACE = 1 << 32

CONNECTION = np.dtype(
    [
        ("client", "i8"),
        ("server", "i8"),
        ("ports", "i8"),
        ("seen", "i8"),
        ("used", "?"),
        ("talking", "?"),  # It has carried a message, so a flood of SYNs does not displace it.
        ("holds", "?"),  # Bytes of its client wait for the rest of their message.
        ("is_disordered", "?"),  # Its client's latest segment was not the last to arrive.
    ],
    align=True,
)
_POSITIONS = np.dtype(
    [
        ("top", "i8"),  # The position after the furthest byte. Positions do not wrap.
        ("opened_at", "i8"),  # The sequence number of the SYN, to know it again.
        # Of a message too long for the ring: the next byte that it needs, and its end.
        ("long_next", "i8"),
        ("long_end", "i8"),
        ("started", "?"),
    ],
    align=True,
)


class Connections(NamedTuple):
    """Those of one protocol. When a bucket is full, its least valuable connection gives way."""

    rows: Array
    # These are by connection and direction, which is 1 from the server.
    positions: Array
    rings: Array
    marks: Array

    @classmethod
    def new(cls, capacity: int, ring: int) -> "Connections":
        """Both are powers of two. Bytes from further back are taken for a new stream."""
        shape = capacity, 2
        rings, marks = np.zeros((2, *shape, ring), np.uint8)
        return cls(np.zeros(capacity, CONNECTION), np.zeros(shape, _POSITIONS), rings, marks)


class Stream(NamedTuple):
    """One direction of one connection."""

    positions: Array  # Of one row, because a kernel cannot return a row in a tuple.
    ring: Array
    marks: Array


@stream_kernel
def stream_of(connections: Connections, row: int, direction: int) -> Stream:
    return Stream(
        connections.positions[row, direction:],
        connections.rings[row, direction],
        connections.marks[row, direction],
    )


@stream_kernel
def find_connection(
    connections: Array, client: int, server: int, ports: int, time: int, claim: bool
) -> tuple[int, bool, bool]:
    """The row for a connection, whether it is new, and whether that row holds another's request.

    With `claim`, a new one takes that row.
    """
    first = mix(mix(mix(0, client), server), ports) & len(connections) - _BUCKET
    for row in range(first, first + _BUCKET):
        known = connections[row]
        if known["ports"] == ports and known["client"] == client and known["server"] == server:
            if abs(time - known["seen"]) > IDLE_LIMIT:
                break
            known["seen"] = time
            return row, False, False
    else:
        row = _least_valuable(connections, first, time)
    connection = connections[row]
    is_held = bool(connection["holds"]) and abs(time - connection["seen"]) <= IDLE_LIMIT
    if claim:
        connection["holds"] = connection["is_disordered"] = False
        connection["client"], connection["server"], connection["ports"] = client, server, ports
        connection["seen"], connection["used"], connection["talking"] = time, True, False
    return row, True, is_held


@stream_kernel
def _least_valuable(connections: Array, first: int, time: int) -> int:
    chosen, longest_idle = first, -3 * IDLE_LIMIT
    for row in range(first, first + _BUCKET):
        connection = connections[row]
        if not connection["used"]:
            return row
        idle = abs(time - connection["seen"]) + (0 if connection["talking"] else IDLE_LIMIT)
        idle -= (
            2 * IDLE_LIMIT * (connection["holds"] and abs(time - connection["seen"]) <= IDLE_LIMIT)
        )
        if idle > longest_idle:
            chosen, longest_idle = row, idle
    return chosen


@stream_kernel
def forget(stream: Stream) -> None:
    stream.positions[0]["started"] = False
    stream.positions[0]["opened_at"] = -1


@stream_kernel
def open_stream(stream: Stream, sequence: int) -> bool:
    """Take a SYN. Returns False if it is one that was seen before."""
    positions = stream.positions[0]
    if positions["opened_at"] == sequence and positions["top"] - sequence < len(stream.ring):
        return False
    _restart(stream, sequence + 1)
    positions["opened_at"] = sequence
    mark_done(stream, sequence, 1)
    return True


@stream_kernel
def _restart(stream: Stream, position: int) -> None:
    stream.positions[0]["started"] = True
    stream.positions[0]["top"] = position
    stream.positions[0]["long_next"] = stream.positions[0]["long_end"] = 0
    _mark(stream, 0, len(stream.ring), _ABSENT)


@stream_kernel
def lead_of(stream: Stream, sequence: int) -> int:
    """By how much a sequence number is ahead of all that has been seen, or 0 if nothing has."""
    half, positions = _SEQUENCE_SPACE // 2, stream.positions[0]
    ahead = (sequence - positions["top"] + half) % _SEQUENCE_SPACE - half
    return int(ahead * positions["started"])


@stream_kernel
def is_waiting(stream: Stream, position: int) -> bool:
    return bool(stream.marks[position & len(stream.marks) - 1] == _WAITING)


@stream_kernel
def has_waiting(stream: Stream) -> bool:
    found = False
    for slot in range(len(stream.marks)):
        found |= stream.marks[slot] == _WAITING
    return found


@stream_kernel
def position_of(stream: Stream, sequence: int) -> int:
    """Where a segment starts. One that is far from all before it starts the stream anew."""
    ahead, top = lead_of(stream, sequence), int(stream.positions[0]["top"])
    if not stream.positions[0]["started"] or abs(ahead) >= len(stream.ring):
        _restart(stream, sequence)
        return sequence
    return top + ahead


@stream_kernel
def place(stream: Stream, position: int, piece: Array) -> Fault:
    """Put at most PIECE bytes into the ring, and say if they were there before."""
    ring, marks, top = stream.ring, stream.marks, stream.positions[0]["top"]
    mask, size = len(ring) - 1, len(piece)
    overlap = max(0, min(top - position, size))
    fresh, differs = size - overlap, False
    for offset in range(overlap):
        slot = (position + offset) & mask
        if marks[slot] == _ABSENT:
            fresh += 1
        elif ring[slot] != piece[offset]:
            differs = True
    # A keep-alive repeats the last position with a byte of any value.
    conflict = differs and (size > 1 or position != top - 1)
    if not fresh and not conflict:
        return Fault.REPEATED
    if position > top:
        _mark(stream, top, position - top, _ABSENT)
    for offset in range(overlap):
        slot = (position + offset) & mask
        if conflict or marks[slot] == _ABSENT:
            ring[slot], marks[slot] = piece[offset], _WAITING
    before_wrap = copy(ring[(position + overlap) & mask :], piece[overlap:])
    copy(ring, piece[overlap + before_wrap :])
    _mark(stream, position + overlap, size - overlap, _WAITING)
    stream.positions[0]["top"] = max(top, position + size)
    return Fault.CONFLICT if conflict else Fault.NONE


@stream_kernel
def next_waiting(stream: Stream, position: int, end: int) -> int:
    """The first waiting byte in a range, or `end`."""
    while position < end and stream.marks[position & len(stream.marks) - 1] != _WAITING:
        position += 1
    return position


@stream_kernel
def copy_waiting(
    stream: Stream, position: int, end: int, fresh: int, reach: int, scratch: Array
) -> tuple[int, int, bool]:
    """Copy the waiting bytes around `position`, up to `reach` before it and after `end`.

    All from `fresh` on are known to wait. Returns where they start, how many they are, and whether
    a message is known to start there.
    """
    ring, marks, top = stream.ring, stream.marks, stream.positions[0]["top"]
    mask, oldest = len(ring) - 1, top - len(ring)
    first = last = position
    while first > max(position - reach, oldest) and marks[(first - 1) & mask] == _WAITING:
        first -= 1
    limit = min(end + reach, top, first + len(scratch))
    while last < min(limit, fresh) and marks[last & mask] == _WAITING:
        last += 1
    waiting = scratch[: (limit if last >= fresh else last) - first]
    copy(waiting[copy(waiting, ring[first & mask :]) :], ring)
    return first, len(waiting), first > oldest and marks[(first - 1) & mask] == _DONE


@stream_kernel
def mark_done(stream: Stream, position: int, size: int) -> None:
    _mark(stream, position, size, _DONE)


@stream_kernel
def _mark(stream: Stream, position: int, size: int, mark: int) -> None:
    before_wrap = fill(stream.marks[position & len(stream.marks) - 1 :][:size], mark)
    fill(stream.marks[: size - before_wrap], mark)


@stream_kernel
def waiting_run(stream: Stream, position: int, end: int) -> tuple[int, Array]:
    """How many bytes wait from `position` on, up to `end` or the ring's wrap, and those."""
    first = position & len(stream.ring) - 1
    last, limit = (
        first,
        min(first + min(end, stream.positions[0]["top"]) - position, len(stream.ring)),
    )
    while last < limit and stream.marks[last] == _WAITING:
        last += 1
    return last - first, stream.ring[first:last]
