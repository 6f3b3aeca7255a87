"""The first step of decoding: who sent each frame to whom, and which protocol should read it.

One kernel does this for all protocols, from tables of their ports and signatures. It gives a row
of packets for each frame, and beside it a segment, which says where the payload lies.
"""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.capture.headers import ACK, HEADERS, SYN, read_headers
from loopwarden.core.hosts import Hosts
from loopwarden.core.tables import NO_PROTOCOL, PACKET, Transport
from loopwarden.protocols import registry
from loopwarden.protocols.contract import IoSignature, Protocol
from loopwarden.protocols.output import swap_ends
from loopwarden.protocols.ports import service_ports

SEGMENT = np.dtype(
    [
        ("start", "i8"),  # Of the payload, in the chunk.
        ("size", "i4"),
        ("sequence", "u4"),
        ("flags", "u1"),
        ("is_symmetric", "?"),  # Both its ports are the protocol's, so neither shows the server.
    ]
)
# How strongly a port suggests that its owner is the server.
_ANY_PORT, _SERVICE_PORT, _INDUSTRIAL_PORT = 0, 1, 2
_PORT = np.dtype([("rank", "u1"), ("protocol", "u1"), ("on_tcp", "?"), ("on_udp", "?")])
_LONGEST_PATTERN = 32
_SIGNATURE = np.dtype(
    [("protocol", "i8"), ("port", "i8"), ("size", "i8"), ("octets", "i2", _LONGEST_PATTERN)]
)


class Sorter:
    """Gives each frame to a protocol, or to none."""

    def __init__(self, hosts: Hosts, ports: Mapping[str, Iterable[int]]) -> None:
        self._hosts, self._ports = hosts, dict(ports)
        self._table = np.zeros(1 << 16, _PORT)
        protocols = map(registry.by_name, ports)
        signatures = [_row_of(each, own) for each in protocols for own in each.io_signatures]
        self._signatures = np.array(signatures, _SIGNATURE)
        self._extra: list[tuple[str, int]] | None = None
        self.listen([])

    def listen(self, extra: list[tuple[str, int]]) -> None:
        """From now on, give these further ports to the protocols named with them."""
        if extra == self._extra:
            return
        self._extra, table = extra, self._table
        table[:] = _ANY_PORT, NO_PROTOCOL, False, False
        table["rank"][list(service_ports())] = _SERVICE_PORT
        own = [(name, port) for name, ports in self._ports.items() for port in ports]
        for name, port in [*own, *extra]:
            protocol = registry.by_name(name)
            on_tcp, on_udp = (
                each in protocol.transports for each in (Transport.TCP, Transport.UDP)
            )
            table[port] = _INDUSTRIAL_PORT, protocol.id, on_tcp, on_udp

    def sort(self, data: Array, frames: Array) -> tuple[Array, Array]:
        """The packets and the segments."""
        packets, segments = np.empty(len(frames), PACKET), np.empty(len(frames), SEGMENT)
        known = self._table, self._signatures, self._hosts.ipv6
        _sort(data, frames, known, np.zeros(1, HEADERS), packets, segments)
        return packets, segments


def _row_of(protocol: Protocol, signature: IoSignature) -> tuple[object, ...]:
    pairs = re.findall(r"\S\S", signature.pattern)
    octets = [NONE if pair == ".." else int(pair, 16) for pair in pairs]
    padding = [NONE] * (_LONGEST_PATTERN - len(octets))
    return protocol.id, signature.port, len(octets), octets + padding


@stream_kernel
def _sort(
    data: Array,
    frames: Array,
    known: tuple[Array, Array, Array],
    scratch: Array,
    packets: Array,
    segments: Array,
) -> None:
    (ports, signatures, ipv6_hosts), headers = known, scratch[0]
    for row in range(len(frames)):
        packet, segment = packets[row], segments[row]
        read_headers(data, frames[row], ipv6_hosts, headers)
        _describe(frames[row], headers, ports, packet)
        segment["start"], segment["size"] = (
            headers["start"],
            max(headers["end"] - headers["start"], 0),
        )
        segment["sequence"], segment["flags"] = headers["sequence"], headers["flags"]
        segment["is_symmetric"] = ports[packet["client_port"]]["protocol"] == packet["protocol"]
        if packet["protocol"] == NO_PROTOCOL and packet["transport"] == Transport.UDP:
            _recognise_io(data[headers["start"] : headers["end"]], signatures, packet)


@stream_kernel
def _describe(frame: Row, headers: Row, ports: Array, packet: Row) -> None:
    packet["time"], packet["length"] = frame["time"], frame["length"]
    packet["mac"], packet["fault"] = headers["mac"], headers["fault"]
    packet["transport"] = headers["transport"]
    packet["opening"] = headers["flags"] & (SYN | ACK) == SYN
    packet["client"], packet["client_port"] = headers["source"], headers["source_port"]
    packet["server"], packet["server_port"] = headers["destination"], headers["destination_port"]
    packet["from_server"] = packet["is_io"] = False
    if _is_from_server(headers, ports):
        swap_ends(packet)
    port = ports[packet["server_port"]]
    is_carried = packet["transport"] == Transport.TCP and port["on_tcp"]
    is_carried = is_carried or (packet["transport"] == Transport.UDP and port["on_udp"])
    packet["protocol"] = port["protocol"] if is_carried else NO_PROTOCOL


@stream_kernel
def _is_from_server(headers: Row, ports: Array) -> bool:
    if headers["flags"] & SYN:
        return bool(headers["flags"] & ACK)
    source, destination = headers["source_port"], headers["destination_port"]
    if ports[source]["rank"] != ports[destination]["rank"]:
        return bool(ports[source]["rank"] > ports[destination]["rank"])
    return bool(source < destination)


@stream_kernel
def _recognise_io(payload: Array, signatures: Array, packet: Row) -> None:
    for row in range(len(signatures)):
        signature = signatures[row]
        has_port = signature["port"] in (
            np.int64(packet["client_port"]),
            np.int64(packet["server_port"]),
        )
        if has_port and _matches(payload, signature):
            if not packet["from_server"]:
                swap_ends(packet)
            packet["protocol"], packet["is_io"] = signature["protocol"], True
            return


@stream_kernel
def _matches(payload: Array, signature: Row) -> bool:
    if len(payload) < signature["size"]:
        return False
    for offset in range(signature["size"]):
        wanted = signature["octets"][offset]
        if wanted != NONE and wanted != payload[offset]:
            return False
    return True
