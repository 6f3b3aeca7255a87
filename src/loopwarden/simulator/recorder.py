"""Writes traffic as a pcap file, with handshakes, sequence numbers and checksums."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv4Address
from typing import BinaryIO

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.capture.fields import ACK, PSH, SYN
from loopwarden.core.tables import Transport
from loopwarden.simulator.traffic import Datagrams, Exchanges, Link, octets

_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
_REPLY_DELAY, _HANDSHAKE_STEP = 0.002, 0.0003
_MAC_PREFIX = 0x0200  # Locally administered, then the IP address.

_UP_TO_PORTS = [
    ("seconds", "<u4"), ("microseconds", "<u4"), ("captured", "<u4"), ("length", "<u4"),
    ("to_prefix", ">u2"), ("to_mac", ">u4"), ("from_prefix", ">u2"), ("from_mac", ">u4"),
    ("ether_type", ">u2"),
    ("version", ">u2"), ("ip_length", ">u2"), ("identification", ">u2"), ("fragment", ">u2"),
    ("hops", "u1"), ("protocol", "u1"), ("ip_checksum", ">u2"),
    ("source", ">u4"), ("destination", ">u4"), ("source_port", ">u2"), ("destination_port", ">u2"),
]  # fmt: skip
_TCP = np.dtype([
    *_UP_TO_PORTS,
    ("sequence", ">u4"), ("acknowledged", ">u4"), ("header_size", "u1"), ("flags", "u1"),
    ("window", ">u2"), ("checksum", ">u2"), ("urgent", ">u2"),
])  # fmt: skip
_UDP = np.dtype([*_UP_TO_PORTS, ("udp_length", ">u2"), ("checksum", ">u2")])
assert _TCP.fields is not None
_ETHERNET_AT, _IP_AT, _ADDRESSES_AT, _PORTS_AT = (
    _TCP.fields[name][1] for name in ("to_prefix", "version", "source", "source_port")
)
_CONSTANTS = {
    "to_prefix": _MAC_PREFIX, "from_prefix": _MAC_PREFIX, "ether_type": 0x0800, "version": 0x4500,
    "fragment": 0x4000, "hops": 64,
}  # fmt: skip


class Recorder:
    """Writes simulated traffic to a pcap file."""

    def __init__(self, file: BinaryIO, epoch: int, random: np.random.Generator) -> None:
        self._file, self._epoch, self._random = file, epoch, random
        self._sequences: dict[Link, Array] = {}  # The client's next and the server's.
        self._exchanges: dict[Link, int] = defaultdict(int)
        file.write(_FILE_HEADER)

    def record(self, groups: Iterable[Exchanges], streams: Iterable[Datagrams] = ()) -> None:
        """Write traffic that all starts after what was written before."""
        by_link = defaultdict(list)
        for group in groups:
            if len(group.times):
                by_link[group.link].append(group)
        parts = [*(self._segments(*pair) for pair in by_link.items()), *map(self._udp, streams)]
        starts = np.concatenate([part[:, :_ETHERNET_AT] for part in parts]).view("<u4")
        order = np.argsort(starts[:, :2].astype(np.int64) @ [1_000_000, 1], kind="stable")
        records = np.empty((len(order), max(part.shape[1] for part in parts)), np.uint8)
        ranks = np.split(np.argsort(order), np.cumsum([len(part) for part in parts[:-1]]))
        for part, own in zip(parts, ranks, strict=True):
            records[own, : part.shape[1]] = part
        sizes = _ETHERNET_AT + starts[order, 2:3].astype(np.int16)
        self._file.write(records[np.arange(records.shape[1], dtype=np.int16) < sizes].tobytes())

    def _segments(self, link: Link, groups: list[Exchanges]) -> Array:
        payloads, sizes = self._payloads(link, groups)
        # A client waits for each reply before it asks again.
        asked = np.sort(np.concatenate([group.times for group in groups]))
        delays = np.minimum(_REPLY_DELAY, np.diff(asked, append=np.inf) / 2)
        times = np.column_stack([asked, asked + delays]).ravel()
        side, flags = np.tile([0, 1], len(asked)), np.full(len(times), PSH | ACK)
        if link not in self._sequences:
            self._sequences[link] = self._random.integers(1 << 32, size=2)
            payloads, sizes = np.pad(payloads, [(3, 0), (0, 0)]), np.pad(sizes, (3, 0))
            side, flags = np.append([0, 1, 0], side), np.append([SYN, SYN | ACK, ACK], flags)
            times = np.append(times[0] - _HANDSHAKE_STEP * np.array([3, 2, 1]), times)

        headers = np.zeros(len(times), _TCP)
        headers["protocol"], headers["flags"] = Transport.TCP, flags
        headers["header_size"], headers["window"] = 0x50, 8192
        hosts = np.array([int(IPv4Address(link.client)), int(IPv4Address(link.server))])
        ports = np.array([link.port, link.server_port])
        headers["source"], headers["destination"] = hosts[side], hosts[1 - side]
        headers["source_port"], headers["destination_port"] = ports[side], ports[1 - side]
        used = (sizes + (flags & SYN > 0))[:, None] * (side[:, None] == [0, 1])
        before = self._sequences[link] + np.cumsum(used, axis=0) - used
        self._sequences[link] += used.sum(axis=0)
        rows = np.arange(len(times))
        headers["sequence"] = before[rows, side]
        headers["acknowledged"] = before[rows, 1 - side] * (flags & ACK > 0)
        return self._records(headers, times, payloads, sizes)

    def _payloads(self, link: Link, groups: list[Exchanges]) -> tuple[Array, Array]:
        """Each request and then its reply, in order of time, and their sizes."""
        asked = np.concatenate([group.times for group in groups])
        ranks = np.argsort(np.argsort(asked, kind="stable"))
        width = max(side.shape[1] for group in groups for side in (group.requests, group.replies))
        payloads = np.zeros((len(asked), 2, width), np.uint8)
        sizes, first = np.zeros((len(asked), 2), np.int64), 0
        for group in groups:
            rows = ranks[first : first + len(group.times)]
            first += len(rows)
            for side, messages in enumerate((group.requests, group.replies)):
                payloads[rows, side, : messages.shape[1]] = messages
                sizes[rows, side] = messages.shape[1]
            if group.counter:
                at, numbers = (
                    group.counter[0],
                    octets(self._exchanges[link] + rows, group.counter[1]),
                )
                payloads[rows, :, at : at + numbers.shape[1]] = numbers[:, None]
        self._exchanges[link] += len(asked)
        return payloads.reshape(-1, width), sizes.ravel()

    def _udp(self, stream: Datagrams) -> Array:
        headers, size = np.zeros(len(stream.times), _UDP), stream.payloads.shape[1]
        headers["protocol"], headers["udp_length"] = Transport.UDP, _UDP.itemsize - _PORTS_AT + size
        headers["source"] = int(IPv4Address(stream.source))
        headers["destination"] = int(IPv4Address(stream.destination))
        headers["source_port"] = headers["destination_port"] = stream.port
        return self._records(headers, stream.times, stream.payloads, np.full(len(headers), size))

    def _records(self, headers: Array, times: Array, payloads: Array, sizes: Array) -> Array:
        """Complete the headers, and put them before their payloads."""
        for name, value in _CONSTANTS.items():
            headers[name] = value
        microseconds = self._epoch * 1_000_000 + np.rint(times * 1e6).astype(np.int64)
        headers["seconds"], headers["microseconds"] = np.divmod(microseconds, 1_000_000)
        headers["from_mac"], headers["to_mac"] = headers["source"], headers["destination"]
        ends = headers.itemsize + sizes
        headers["captured"] = headers["length"] = ends - _ETHERNET_AT
        headers["ip_length"] = ends - _IP_AT

        words = headers.view(">u2").reshape(len(headers), -1)
        headers["ip_checksum"] = _checksum(words[:, _IP_AT // 2 : _PORTS_AT // 2], 0)
        body = np.pad(payloads, [(0, 0), (0, payloads.shape[1] % 2)]).view(">u2")
        more = headers["protocol"] + ends - _PORTS_AT + body.sum(axis=1, dtype=np.int64)
        headers["checksum"] = _checksum(words[:, _ADDRESSES_AT // 2 :], more)
        return np.hstack([words.view(np.uint8), payloads])


def _checksum(words: Array, more: Array | int) -> Array:
    """The Internet checksum of each row (RFC 1071)."""
    total = words.sum(axis=1, dtype=np.int64) + more
    complement: Array = 0xFFFF - ((total - 1) % 0xFFFF + 1)
    return complement
