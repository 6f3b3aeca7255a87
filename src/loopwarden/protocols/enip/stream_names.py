"""The names of I/O streams, and their keys.

A stream's connection ID and multicast group change when it reconnects, so neither is part of its
name. It is known by its producer, its consumer, its size and, among several that share all three,
a number.
"""

import re
from ipaddress import ip_address

from loopwarden.base.arrays import NONE
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.core.hosts import Hosts

MAX_STREAMS = 4096  # A large controller has 250 connections.
KEPT_BYTES = 64  # Of a payload, to know its stream again.
MULTICAST = NONE  # In place of a consumer's key.
NUMBER_BITS, SIZE_BITS = 8, 16
_STREAM_PATH = re.compile(r"io/([^/]+)/(\d{1,5})(?:#(\d{1,3}))?", re.ASCII)


@stream_kernel
def stream_area(consumer: int, size: int, number: int) -> int:
    """The key of a stream among those of its producer. `number` counts from 0."""
    low_bits = SIZE_BITS + NUMBER_BITS
    return mix(0, consumer) >> low_bits << low_bits | size << NUMBER_BITS | number


def stream_path(consumer: str, area: int) -> str:
    """
    >>> stream_path("239.192.2.63", stream_area(MULTICAST, 36, 0))
    'io/multicast/36'
    >>> stream_path("10.0.0.5", stream_key("io/10.0.0.5/4#2", Hosts()))
    'io/10.0.0.5/4#2'
    """
    size, number = divmod(area % (1 << SIZE_BITS + NUMBER_BITS), 1 << NUMBER_BITS)
    is_multicast = area == stream_area(MULTICAST, size, number)
    path = f"io/{'multicast' if is_multicast else consumer}/{size}"
    return f"{path}#{number + 1}" if number else path


def stream_key(path: str, hosts: Hosts) -> int:
    consumer, size, number = parse_stream(path)
    return stream_area(MULTICAST if consumer is None else hosts.key(consumer), size, number)


def parse_stream(path: str) -> tuple[str | None, int, int]:
    """The consumer, unless it is a multicast group, the size, and the number from 0."""
    parts = _STREAM_PATH.fullmatch(path)
    if not parts or int(parts[2]) >> SIZE_BITS or (int(parts[3] or 1) - 1) >> NUMBER_BITS:
        raise ValueError(
            f"{path!r} is not an I/O stream such as io/10.0.0.5/32 or io/multicast/8#2"
        )
    consumer = None if parts[1] == "multicast" else str(ip_address(parts[1]))
    return consumer, int(parts[2]), int(parts[3] or 1) - 1
