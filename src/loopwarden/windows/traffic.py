"""What was said to each device in each window: the network features of Reis et al."""

from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.core.tables import Action, Role


class Count(IntEnum):
    """What is counted of each device in a window."""

    PACKETS = 0  # Of any protocol, sent to the device.
    BYTES = 1
    CONNECTIONS = 2
    READS = 3
    WRITES = 4
    OTHER_REQUESTS = 5
    ADDRESSES_READ = 6
    ADDRESSES_WRITTEN = 7
    MALFORMED = 8
    REPLIES = 9
    EXCEPTIONS = 10


TRAFFIC = np.dtype(
    [
        ("time", "i8"),  # Of the latest packet to or from the device, or 0.
        ("busiest", "i8"),  # The sender of most packets, if one sent more than half.
        ("lead", "i8"),  # Its votes, in Boyer and Moore's majority algorithm.
        ("writer", "i8"),  # The latest client to write.
        ("refused", "i8"),  # The latest client to get an exception.
        ("counts", "i8", len(Count)),
    ]
)


class TrafficCounter:
    """Counts each device's packets and messages, window by window."""

    def __init__(self, devices: int) -> None:
        self._open = np.zeros(devices, TRAFFIC)

    def advance(
        self, packets: Array, messages: Array, devices: Array, stamps: Array, first: int, end: int
    ) -> Array:
        """Close the windows from `first` up to `end`. Packets of window `end` leave it open.

        `devices` has, for each packet, the device that it is to or from, or NONE.
        """
        traffic = np.zeros((end - first + 1, len(self._open)), TRAFFIC)
        traffic[0] = self._open
        _count(packets, messages, devices, stamps, first, traffic)
        self._open = traffic[-1].copy()
        return traffic[:-1]


@stream_kernel
def _count(
    packets: Array, messages: Array, devices: Array, stamps: Array, first: int, traffic: Array
) -> None:
    for row in range(len(packets)):
        if devices[row] != NONE:
            cell = traffic[stamps[row]["window"] - first, devices[row]]
            cell["time"] = stamps[row]["time"]
            if not packets[row]["from_server"]:
                _count_packet(cell, packets[row])
    for row in range(len(messages)):
        packet = messages[row]["packet"]
        if devices[packet] != NONE:
            cell = traffic[stamps[packet]["window"] - first, devices[packet]]
            _count_message(cell, messages[row], packets[packet]["client"])


@stream_kernel
def _count_packet(cell: Row, packet: Row) -> None:
    counts = cell["counts"]
    counts[Count.PACKETS.value] += 1
    counts[Count.BYTES.value] += packet["length"]
    counts[Count.CONNECTIONS.value] += packet["opening"]
    if not cell["lead"]:
        cell["busiest"] = packet["client"]
    cell["lead"] += 1 if cell["busiest"] == packet["client"] else -1


@stream_kernel
def _count_message(cell: Row, message: Row, client: int) -> None:
    counts = cell["counts"]
    counts[Count.MALFORMED.value] += message["malformed"]
    services, action = message["services"], message["action"]
    if action == Action.IO:
        return
    if message["role"] != Role.REQUEST:
        counts[Count.REPLIES.value] += not message["inner"]
        if message["exception"] != NONE:
            counts[Count.EXCEPTIONS.value] += services
            cell["refused"] = client
    elif action == Action.READ:
        counts[Count.READS.value] += services
        counts[Count.ADDRESSES_READ.value] += message["count"]
    elif action == Action.WRITE:
        counts[Count.WRITES.value] += services
        counts[Count.ADDRESSES_WRITTEN.value] += message["count"]
        cell["writer"] = client
    elif action != Action.BUNDLE:
        counts[Count.OTHER_REQUESTS.value] += services
