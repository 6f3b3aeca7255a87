"""The first step of decoding: who sent each frame to whom, and which protocol should read it.

One kernel does this for all protocols, from tables of their ports and signatures. It gives a row
of packets for each frame, and beside it a segment, which says where the payload lies.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.capture.fields import ACK, HEADERS, SYN
from loopwarden.capture.fragments import Fragments, add_fragment
from loopwarden.capture.headers import MOST_TUNNELS, read_datagram, read_headers
from loopwarden.core.hosts import Hosts
from loopwarden.core.tables import NO_PROTOCOL, PACKET, Fault, Transport
from loopwarden.protocols import registry
from loopwarden.protocols.ends import Ends, io_protocol, is_device, is_from_server
from loopwarden.protocols.output import swap_ends

SEGMENT = np.dtype(
    [
        ("start", "i8"),  # Of the payload, in the chunk.
        ("size", "i4"),
        ("sequence", "u4"),
        ("acknowledged", "u4"),
        ("flags", "u1"),
        ("is_symmetric", "?"),  # Both its ports are the protocol's, so neither shows the server.
    ]
)


class Sorter:
    """Gives each frame to a protocol, or to none."""

    def __init__(
        self, hosts: Hosts, ports: Mapping[str, Iterable[int]], devices: Iterable[str] = ()
    ) -> None:
        self._hosts = hosts
        self._ports = [(name, port) for name, own in ports.items() for port in own]
        self._ends = Ends.new(list(map(registry.by_name, ports)), map(hosts.key, devices))
        self._fragments: Fragments | None = None
        self._extra: list[tuple[str, int]] | None = None
        self.listen([])

    def listen(self, extra: list[tuple[str, int]]) -> None:
        """From now on, give these further ports to the protocols named with them."""
        if extra != self._extra:
            self._extra = extra
            self._ends.assign([*self._ports, *extra])

    def sort(self, data: Array, frames: Array) -> tuple[Array, Array, Array]:
        """The packets, the segments, and the data in which those lie.

        That is `data`, followed by any datagrams that have been put together. The fragment that
        completes one stands for all of it.
        """
        tables = np.empty(len(frames), PACKET), np.empty(len(frames), SEGMENT)
        known = self._ends, self._hosts.ipv6, np.zeros(1, HEADERS)
        if _sort(data, frames, *known, *tables):
            rows = np.flatnonzero(tables[0]["fault"] == Fault.FRAGMENT.value)
            fragments = self._fragments = self._fragments or Fragments.new()
            room = MOST_TUNNELS * (fragments.held_bytes + int(frames["captured"][rows].sum()))
            size, data = len(data), np.concatenate([data, np.empty(room, np.uint8)])
            _join(data, frames, rows, fragments, size, *known, *tables)
        return *tables, data


@stream_kernel
def _sort(
    data: Array,
    frames: Array,
    ends: Ends,
    ipv6_hosts: Array,
    scratch: Array,
    packets: Array,
    segments: Array,
) -> bool:
    """Returns whether there are fragments."""
    headers, has_fragments = scratch[0], False
    for row in range(len(frames)):
        for tunnels in (MOST_TUNNELS, 0):
            read_headers(data, frames[row], ipv6_hosts, tunnels, headers)
            if not _is_devices_tunnel(headers, ends):
                break
        _describe(data, frames[row], headers, ends, packets[row], segments[row])
        has_fragments |= headers["fault"] == Fault.FRAGMENT
    return has_fragments


@stream_kernel
def _is_devices_tunnel(headers: Row, ends: Ends) -> bool:
    """That a device has a tunnel matters more than what other hosts say through it."""
    return (
        headers["tunnel_source"] != NONE
        and (
            is_device(ends, headers["tunnel_source"])
            or is_device(ends, headers["tunnel_destination"])
        )
        and not (is_device(ends, headers["source"]) or is_device(ends, headers["destination"]))
    )


@stream_kernel
def _join(
    data: Array,
    frames: Array,
    rows: Array,
    fragments: Fragments,
    room: int,
    ends: Ends,
    ipv6_hosts: Array,
    scratch: Array,
    packets: Array,
    segments: Array,
) -> None:
    """A tunnel that is itself in fragments may carry fragments."""
    headers = scratch[0]
    for number in range(len(rows)):
        frame, packet = frames[rows[number]], packets[rows[number]]
        read_headers(data, frame, ipv6_hosts, MOST_TUNNELS, headers)
        for _ in range(MOST_TUNNELS):
            size = add_fragment(fragments, data, headers, frame["time"], room)
            fault = headers["fault"]
            if size:
                headers["start"], headers["end"], room = room, room + size, room + size
                headers["tunnel_source"] = NONE
                read_datagram(data, ipv6_hosts, MOST_TUNNELS, headers)
                _describe(data, frame, headers, ends, packet, segments[rows[number]])
            # That a mirror had to divide a packet says nothing of the packet.
            if not size or fault == Fault.CONFLICT or headers["tunnel_source"] == NONE:
                packet["fault"] = fault
            if not size or headers["fault"] != Fault.FRAGMENT:
                break


@stream_kernel
def _describe(data: Array, frame: Row, headers: Row, ends: Ends, packet: Row, segment: Row) -> None:
    packet["time"], packet["length"] = frame["time"], frame["length"]
    packet["mac"], packet["fault"] = headers["mac"], headers["fault"]
    packet["transport"] = headers["transport"]
    packet["opening"] = headers["flags"] & (SYN | ACK) == SYN
    packet["client"], packet["client_port"] = headers["source"], headers["source_port"]
    packet["server"], packet["server_port"] = headers["destination"], headers["destination_port"]
    packet["from_server"] = packet["is_io"] = packet["is_out_of_step"] = False
    if is_from_server(headers, data, ends):
        swap_ends(packet)
    port, is_udp = ends.ports[packet["server_port"]], packet["transport"] == Transport.UDP
    is_carried = (
        port["on_udp"] if is_udp else packet["transport"] == Transport.TCP and port["on_tcp"]
    )
    # Only a whole datagram is read, or its first fragment would be read twice.
    is_carried = is_carried and not (is_udp and headers["fault"] == Fault.FRAGMENT)
    packet["protocol"] = port["protocol"] if is_carried else NO_PROTOCOL
    segment["start"], segment["size"] = headers["start"], max(headers["end"] - headers["start"], 0)
    segment["sequence"], segment["flags"] = headers["sequence"], headers["flags"]
    segment["acknowledged"] = headers["acknowledged"]
    segment["is_symmetric"] = ends.ports[packet["client_port"]]["protocol"] == packet["protocol"]
    if packet["protocol"] == NO_PROTOCOL and is_udp and headers["fault"] != Fault.FRAGMENT:
        packet["protocol"] = io_protocol(headers, data[headers["start"] : headers["end"]], ends)
        packet["is_io"] = packet["protocol"] != NO_PROTOCOL
        if packet["is_io"] and not packet["from_server"]:
            swap_ends(packet)
