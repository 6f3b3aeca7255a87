"""The tables that pass from decoding to detection, as NumPy record types.

A packet may complete some messages. A message asks for or carries some spans, which are runs of
addresses, and a span's values lie among the words. All protocols fill the same tables, so nothing
that reads them needs to know one. Times are nanoseconds since 1970, in UTC. Hosts are keys from
`loopwarden.core.hosts`.
"""

from bisect import bisect_left
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import Array

NO_PROTOCOL = 0  # In place of the id of one.
MAX_ADDRESS = 1 << 30  # Far beyond the memory of any controller.


class Transport(IntEnum):
    """IP protocol numbers, and two values beyond them for frames that have none."""

    ICMP = 1
    TCP = 6
    UDP = 17
    ICMPV6 = 58
    ARP = 256  # Or its IPv6 counterpart, neighbour discovery.
    UNDECODED = 257


class Fault(IntEnum):
    """Why a packet, or part of it, gave no message."""

    NONE = 0
    UNKNOWN_LINK = 1
    NOT_IP = 2
    DAMAGED_HEADER = 3
    CUT_SHORT = 4
    FRAGMENT = 5
    REPEATED = 6
    UNFRAMED = 7
    WRONG_PROTOCOL = 8
    CONFLICT = 9  # Other bytes than were seen before at the same TCP position. Both are decoded.
    UNTRACKED = 10
    ABANDONED = 11
    DISPLACED = 12  # It pushed aside the unfinished request of a client, or may be the rest of one.
    AMBIGUOUS = 13


class Role(IntEnum):
    """What a message is in its exchange. Either end may send each: its packet says who did."""

    REQUEST = 0
    REPLY = 1
    UNSOLICITED = 2


class Action(IntEnum):
    """What a message asks for, in terms that hold for every protocol."""

    READ = 0
    WRITE = 1
    IDENTIFY = 2
    DIAGNOSE = 3
    RESTART = 4
    LISTEN_ONLY = 5
    OTHER = 6
    CONNECT = 7  # Opens, keeps or closes a session or a connection.
    BUNDLE = 8  # Carries the services in the inner rows that follow.
    IO = 9
    LIST_TAGS = 10
    STOP = 11
    RESET = 12
    MODE_CHANGE = 13
    DOWNLOAD = 14
    UPLOAD = 15
    SELECT = 16  # Arms a point. Its span has no values: the operate that follows is the write.
    FIRMWARE = 17
    NETWORK = 18  # Changes a device's address or the settings of its link.


# These disturb a process or replace its program, so training does not make them normal.
DANGEROUS = (
    Action.RESTART, Action.LISTEN_ONLY, Action.STOP, Action.RESET, Action.MODE_CHANGE,
    Action.DOWNLOAD, Action.FIRMWARE, Action.NETWORK,
)  # fmt: skip


class Type(IntEnum):
    """How the bytes of a value are read."""

    RAW = 0  # The wire does not say.
    BOOL = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    UINT32 = 6
    INT32 = 7
    UINT64 = 8
    INT64 = 9
    FLOAT32 = 10
    FLOAT64 = 11


TYPE_BYTES = np.array([1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8])


class Quality(IntEnum):
    """What a device says of its own values. Only good ones are readings."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


class Access(IntEnum):
    """Whether a value is being read or written."""

    READ = 0
    WRITE = 1


PACKET = np.dtype(
    [
        ("time", "i8"),
        ("client", "i8"),
        ("server", "i8"),
        ("mac", "i8"),  # The sender's, or NONE on links that have none.
        ("length", "u4"),  # On the wire, however much of it was captured.
        ("transport", "u2"),
        ("server_port", "u2"),
        ("client_port", "u2"),
        ("from_server", "?"),
        ("opening", "?"),  # A TCP SYN: no doubt about who the client is.
        ("is_io", "?"),  # An I/O datagram. Its server is its producer.
        ("is_out_of_step", "?"),  # By TCP's numbers, a request or reply before this one was missed.
        ("protocol", "u1"),  # Its id in the registry.
        ("fault", "u1"),
    ],
    align=True,
)

MESSAGE = np.dtype(
    [
        ("packet", "i4"),  # The row of the packet that completed it.
        ("subcode", "i4"),  # What narrows its code, such as a subfunction or a class, or NONE.
        ("address", "i4"),  # The first one asked for, or NONE. A reply has its request's.
        ("path", "i4"),  # Where the name of its target starts among the batch's words, or NONE.
        ("transaction", "u4"),  # Or a sequence number.
        ("connection", "u4"),  # The ID of the protocol's own connection, or 0.
        ("count", "u2"),
        ("services", "u2"),  # How many like ones an inner row stands for. Otherwise 1.
        ("exception", "i2"),  # The code with which a request was refused, or NONE.
        ("unit", "u2"),  # The unit, slot or station behind the server's address.
        ("code", "u2"),  # The function or service, without a bit that marks replies.
        ("command", "u1"),  # That of an outer layer, where the protocol has one.
        ("role", "u1"),
        ("action", "u1"),
        ("malformed", "?"),
        ("paired", "?"),  # A reply whose request was seen.
        ("one_way", "?"),  # A request that is never answered.
        ("inner", "?"),  # No message, but services of the bundle before it.
    ]
)

# A run of addresses that a message asks for or carries.
SPAN = np.dtype(
    [
        ("area", "i8"),  # Where in its server and space it lies: a unit, or the key of a name.
        ("packet", "i4"),
        ("address", "i4"),
        ("count", "i4"),
        ("values", "i4"),  # Where they start among the batch's words, or NONE.
        ("path", "i4"),  # As in a message.
        ("space", "u1"),  # The id of its address space.
        ("type", "u1"),
        ("quality", "u1"),  # Of all its values.
        ("access", "u1"),
        ("role", "u1"),  # That of its message.
    ]
)

SAMPLE = np.dtype(
    [
        ("value", "f8"),
        ("tag", "i4"),  # A position in the plant's list of tags.
        ("record", "i4"),  # The row of the packet that carried it.
        ("access", "u1"),
    ]
)


@dataclass(frozen=True)
class Batch:
    """Consecutive packets and what they held. Every table is in the order of the packets."""

    packets: Array
    messages: Array
    spans: Array
    words: Array  # One for each register, bit or byte of a value, and the names of targets.
    first_frame: int  # The number of the first packet in its file, from 1.

    @classmethod
    def empty(cls) -> "Batch":
        return cls(
            np.empty(0, PACKET), np.empty(0, MESSAGE), np.empty(0, SPAN), np.empty(0, np.uint16), 1
        )

    def part(self, first: int, end: int) -> "Batch":
        """The packets from `first` up to `end`, with what they held."""

        def rows_of(table: Array) -> Array:
            rows = table[bisect_left(table["packet"], first) : bisect_left(table["packet"], end)]
            if first:
                rows = rows.copy()
                rows["packet"] -= first
            return rows

        messages, spans = rows_of(self.messages), rows_of(self.spans)
        return Batch(self.packets[first:end], messages, spans, self.words, self.first_frame + first)


def is_flow(packets: Array) -> Array:
    """Which packets are of IP, and no fragments whose ports are in another."""
    is_portless = (packets["fault"] == Fault.FRAGMENT.value) & (packets["server_port"] == 0)
    is_portless &= np.isin(packets["transport"], (Transport.TCP, Transport.UDP))
    return np.asarray((packets["transport"] < Transport.ARP.value) & ~is_portless)
