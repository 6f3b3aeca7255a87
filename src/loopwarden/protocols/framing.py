"""From one protocol's segments to its messages. Every protocol shares this kernel.

Each payload is placed in its connection's stream, and the bytes that wait there are searched for
whole messages. What a message looks like, and what it means, is asked of the protocol's state
through the hooks below. Numba compiles the kernel once for each type of state, with its hooks
built in, so a protocol costs nothing until it is first met.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import hook, stream_kernel
from loopwarden.capture import buffers, tcp
from loopwarden.capture.buffers import Buffers
from loopwarden.capture.fields import ACK, RST, SYN
from loopwarden.core.tables import Fault, Role, Transport
from loopwarden.protocols.contract import Protocol
from loopwarden.protocols.output import Output, current_packet, has_room, swap_ends

ProtocolState: TypeAlias = Any  # A protocol's named tuple, whose methods are named like the hooks.

# A longer message is gathered in a shared buffer, so that rings stay small.
_LONGEST_IN_RING, _LONG_MESSAGES_AT_ONCE = 7 << 10, 64
_WINDOW = 1 << 16


@hook
def message_size(state: ProtocolState, data: Array, start: int, packet: Row, dialogue: int) -> int:
    """That of the message at `start` by its header, 0 if it is none, or NONE if it is too soon."""
    raise NotImplementedError


@hook
def is_convincing(
    state: ProtocolState, data: Array, start: int, packet: Row, dialogue: int
) -> bool:
    """Whether a header that was found by searching, as after a lost segment, starts a message."""
    raise NotImplementedError


@hook
def read_message(
    state: ProtocolState, data: Array, packet: Row, dialogue: int, output: Output
) -> None:
    """Add the message that `data` is to `output`. `dialogue` is the row of its connection."""
    raise NotImplementedError


@hook
def end_dialogue(state: ProtocolState, dialogue: int) -> None:
    """Forget all about a row, which another connection now takes."""


@hook
def role_of(state: ProtocolState, payload: Array, is_datagram: bool) -> int:
    """For a packet between two of the protocol's own ports: its `Role` if that shows, or NONE."""
    return NONE


@hook
def read_io(state: ProtocolState, datagram: Array, packet: Row, output: Output) -> None:
    """Add a datagram that has one of the protocol's I/O signatures to `output`."""


class Reassembly(NamedTuple):
    """The connections of one protocol."""

    protocol: int
    largest: int  # Of its messages.
    reach: int  # Of those that wait in a ring.
    connections: tcp.Connections
    scratch: Array
    long_messages: Buffers | None

    @classmethod
    def of(cls, protocol: Protocol) -> "Reassembly":
        largest = protocol.largest_message
        reach = min(largest, _LONGEST_IN_RING)
        ring = 1 << (reach + tcp.PIECE - 1).bit_length()
        connections = tcp.Connections.new(protocol.most_connections, ring)
        long_messages = Buffers.new(_LONG_MESSAGES_AT_ONCE, largest) if largest > reach else None
        return cls(
            protocol.id, largest, reach, connections, np.zeros(ring, np.uint8), long_messages
        )


@stream_kernel
def decode_segments(
    state: ProtocolState, reassembly: Reassembly, data: Array, segments: Array, output: Output
) -> None:
    """Decode the protocol's packets from where `output` stands, for as long as it has room."""
    filled = output.filled[0]
    while filled["packets"] < len(segments):
        packet, segment = output.packets[filled["packets"]], segments[filled["packets"]]
        if packet["protocol"] == reassembly.protocol:
            if not has_room(output, segment["size"], reassembly.largest):
                return
            payload = data[segment["start"] : segment["start"] + segment["size"]]
            if packet["is_io"]:
                read_io(state, payload, packet, output)
            else:
                _follow_connection(state, reassembly, payload, segment, packet, output)
        filled["packets"] += 1


@stream_kernel
def _row_of(connections: Array, packet: Row, claim: bool) -> tuple[int, bool, bool]:
    ports = (np.int64(packet["transport"]) << 16 | packet["client_port"]) << 16
    ports |= packet["server_port"]
    return tcp.find_connection(
        connections, packet["client"], packet["server"], int(ports), packet["time"], claim
    )


@stream_kernel
def _orient(state: ProtocolState, connections: Array, payload: Array, packet: Row) -> None:
    """With like ports, the client is whoever opened, or sends requests, or else spoke first."""
    is_datagram, sender = packet["transport"] == Transport.UDP, packet["from_server"]
    role = role_of(state, payload, is_datagram)
    if role == NONE or not is_datagram:
        for _ in range(2):
            swap_ends(packet)
            if not _row_of(connections, packet, False)[1]:
                return
    if role != NONE and (role == Role.REPLY) != sender:
        swap_ends(packet)


@stream_kernel
def _is_out_of_step(connections: tcp.Connections, row: int, segment: Row) -> bool:
    """Whether the server has said, or has heard, anything but what was seen before this reply."""
    requests, replies = tcp.stream_of(connections, row, 0), tcp.stream_of(connections, row, 1)
    # A number that is 0 or far off was made up, as some recorders do. A FIN counts as a byte.
    is_given = segment["flags"] & ACK and segment["acknowledged"] != 0
    unseen = tcp.lead_of(requests, segment["acknowledged"]) if is_given else 0
    is_odd = connections.rows[row]["is_disordered"] or tcp.lead_of(replies, segment["sequence"])
    return bool(is_odd) or (unseen != 1 and 0 < abs(unseen) < _WINDOW)


@stream_kernel
def _follow_connection(
    state: ProtocolState,
    reassembly: Reassembly,
    payload: Array,
    segment: Row,
    packet: Row,
    output: Output,
) -> None:
    connections, is_tcp = reassembly.connections, packet["transport"] == Transport.TCP
    if segment["is_symmetric"] and not segment["flags"] & SYN:
        _orient(state, connections.rows, payload, packet)
        if not len(payload):
            return
    row, is_new, is_displacing = _row_of(connections.rows, packet, True)
    if is_new:
        for direction in range(2):
            tcp.forget(tcp.stream_of(connections, row, direction))
    connection, from_client = connections.rows[row], is_tcp and not packet["from_server"]
    stream = tcp.stream_of(connections, row, np.int64(packet["from_server"]))  # type: ignore[arg-type]
    sequence: int = np.int64(segment["sequence"])  # type: ignore[assignment]
    if not is_tcp:  # A datagram is a stream of its own.
        tcp.forget(stream)
        tcp.open_stream(stream, 0)
        sequence = 1
    elif segment["flags"] & SYN:
        if tcp.open_stream(stream, sequence):
            is_new, is_displacing = True, is_displacing or (from_client and connection["holds"])
            connection["holds"] &= not from_client
        sequence += 1
    if is_new:
        end_dialogue(state, row)
    if len(payload) and not segment["flags"] & RST:
        if is_tcp and packet["from_server"]:
            packet["is_out_of_step"] = _is_out_of_step(connections, row, segment)
        # Loss only ever moves a stream forwards.
        goes_back = from_client and tcp.lead_of(stream, sequence) <= -len(stream.ring)
        messages_before = output.filled[0]["messages"]
        position, long_messages = tcp.position_of(stream, sequence), reassembly.long_messages
        _read_payload(state, reassembly, long_messages, stream, position, payload, row, output)
        if output.filled[0]["messages"] > messages_before:
            connection["talking"] |= is_tcp
        elif not is_tcp and packet["fault"] == Fault.NONE:
            packet["fault"] = Fault.WRONG_PROTOCOL.value
        last = position + len(payload) - 1
        if from_client and output.filled[0]["messages"] > messages_before:
            connection["is_disordered"] = last + 1 < stream.positions[0]["top"]
        if from_client and (
            connection["holds"] or tcp.is_waiting(stream, position) or tcp.is_waiting(stream, last)
        ):
            connection["holds"], is_displacing = tcp.has_waiting(stream), is_displacing or goes_back
    if is_displacing:
        packet["fault"] = Fault.DISPLACED.value


@stream_kernel
def _read_payload(
    state: ProtocolState,
    reassembly: Reassembly,
    long_messages: Buffers | None,  # Apart, so that the code for them can be left out.
    stream: tcp.Stream,
    newest: int,
    payload: Array,
    row: int,
    output: Output,
) -> None:
    packet, positions = current_packet(output), stream.positions[0]
    for offset in range(0, len(payload), tcp.PIECE):
        piece, fresh = payload[offset : offset + tcp.PIECE], positions["top"]
        position, end = newest + offset, newest + offset + len(piece)
        fault = tcp.place(stream, position, piece)
        if fault != Fault.NONE:
            packet["fault"] = fault.value
        position = tcp.next_waiting(stream, position, end) if fault != Fault.REPEATED else end
        while position < end:
            if long_messages is not None and (
                positions["long_next"] <= position < positions["long_end"]
            ):
                if _gather(state, long_messages, stream, position, row, output):
                    end = max(end, min(positions["long_end"] + 1, positions["top"]))
                position, fresh = (
                    tcp.next_waiting(stream, positions["long_end"], end),
                    positions["top"],
                )
                continue
            first, size, aligned = tcp.copy_waiting(
                stream, position, end, fresh, reassembly.reach, reassembly.scratch
            )
            waiting, start, position = reassembly.scratch[:size], 0, first + size
            while True:
                start, length = _find_message(
                    state, waiting, start, aligned, newest - first, packet, row
                )
                if start + length > size:
                    break
                read_message(state, waiting[start : start + length], packet, row, output)
                tcp.mark_done(stream, first + start, length)
                start, aligned = start + length, True
            if long_messages is not None and length > reassembly.reach:
                if positions["long_next"] < positions["long_end"]:
                    # The one before may yet be completed, for as long as this start can wait.
                    if size - start <= reassembly.reach - tcp.PIECE:
                        break
                    packet["fault"] = Fault.ABANDONED.value
                position = positions["long_next"] = first + start
                positions["long_end"] = position + length
                buffers.begin(long_messages, 2 * row + packet["from_server"])
            position = tcp.next_waiting(stream, position, end)


@stream_kernel
def _gather(
    state: ProtocolState,
    long_messages: Buffers,
    stream: tcp.Stream,
    arrived: int,
    row: int,
    output: Output,
) -> bool:
    """Move the next bytes of a long message out of the ring. Returns whether it has ended."""
    packet, positions = current_packet(output), stream.positions[0]
    owner = 2 * row + packet["from_server"]
    if positions["top"] - positions["long_next"] > len(stream.ring):
        # What is missing can no longer be placed. The rest is passed over.
        buffers.take(long_messages, owner)
        positions["long_next"] = arrived
    while True:
        size, part = tcp.waiting_run(stream, positions["long_next"], positions["long_end"])
        if not size:
            break
        if not buffers.extend(long_messages, owner, part):
            packet["fault"] = Fault.ABANDONED.value
        tcp.mark_done(stream, positions["long_next"], size)
        positions["long_next"] += size
    if positions["long_next"] < positions["long_end"]:
        return False
    is_whole, message = buffers.take(long_messages, owner)
    if is_whole:
        read_message(state, message, packet, row, output)
    return True


@stream_kernel
def _find_message(
    state: ProtocolState,
    waiting: Array,
    start: int,
    aligned: bool,
    newest: int,
    packet: Row,
    row: int,
) -> tuple[int, int]:
    """Where the next message starts and how long it is, or one byte past the end if none does.

    `aligned` says that one is due at `start`. `newest` is where the newest segment starts.
    """
    for candidate in range(start, len(waiting)):
        size = message_size(state, waiting, candidate, packet, row)
        if size == NONE:
            break
        is_due = aligned and candidate == start
        if size and (
            is_due
            or is_convincing(state, waiting, candidate, packet, row)
            or (candidate == newest and _fills(state, waiting, candidate, packet, row))
        ):
            return candidate, size
        if candidate >= newest and packet["fault"] == Fault.NONE:
            packet["fault"] = Fault.WRONG_PROTOCOL.value if is_due else Fault.UNFRAMED.value
    return len(waiting), 1


@stream_kernel
def _fills(state: ProtocolState, waiting: Array, start: int, packet: Row, row: int) -> bool:
    """Whether headers lead from `start` exactly to the end."""
    while message_size(state, waiting, start, packet, row) > 0:
        start += message_size(state, waiting, start, packet, row)
    return start == len(waiting)
