"""IP and transport headers: who sent a frame to whom, and where its payload is.

Checksums are not checked, because offloading leaves them wrong in most captures.
"""

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8, u16, u32, u48
from loopwarden.capture.fields import holds
from loopwarden.capture.links import ARP, BRIDGED, ETHERNET, IPV4, IPV6, read_link
from loopwarden.capture.tunnels import enter_tunnel, may_be_tunnel
from loopwarden.core.hosts import note_ipv6
from loopwarden.core.tables import Fault, Transport

MOST_TUNNELS = 4  # In each other.
_ARP_LENGTH, _ARP_MAC_AT, _ARP_SENDER_AT, _ARP_TARGET_AT = 28, 8, 14, 24
_IPV4_HEADER, _IPV4_LENGTH_AT, _IPV4_FRAGMENT_AT, _IPV4_PROTOCOL_AT = 20, 2, 6, 9
_IPV4_ID_AT, _IPV4_SOURCE_AT, _IPV4_DESTINATION_AT = 4, 12, 16
_IPV4_MORE_FRAGMENTS, _IPV4_FRAGMENT_OFFSET = 0x2000, 0x1FFF
_IPV6_HEADER, _IPV6_LENGTH_AT, _IPV6_NEXT_AT, _IPV6_SOURCE_AT = 40, 4, 6, 8
_IPV6_DESTINATION_AT = 24
_IPV6_OPTIONS, _IPV6_FRAGMENT, _IPV6_OPTION_UNIT = (0, 43, 60), 44, 8
_IPV6_MORE_FRAGMENTS, _IPV6_FRAGMENT_OFFSET = 0x0001, 0xFFF8
_NEIGHBOUR_DISCOVERY = (133, 134, 135, 136)
_TCP_HEADER, _TCP_SEQUENCE_AT, _TCP_ACK_AT, _TCP_OFFSET_AT, _TCP_FLAGS_AT = 20, 4, 8, 12, 13
_UDP_HEADER = 8


@stream_kernel
def read_headers(data: Array, frame: Row, ipv6_hosts: Array, tunnels: int, found: Row) -> None:
    """Those of the innermost packet, entering up to `tunnels` tunnels."""
    found["mac"] = found["tunnel_source"] = found["tunnel_destination"] = NONE
    found["start"], found["end"] = frame["start"], frame["start"] + frame["captured"]
    _read_layers(data, frame["link"], ipv6_hosts, found)
    _read_tunnels(data, ipv6_hosts, tunnels, found)


@stream_kernel
def read_datagram(data: Array, ipv6_hosts: Array, tunnels: int, found: Row) -> None:
    """Go on where the fragments of a datagram have been put together."""
    found["fault"] = Fault.NONE.value
    _read_transport(data, found)
    _read_tunnels(data, ipv6_hosts, tunnels, found)


@stream_kernel
def _read_tunnels(data: Array, ipv6_hosts: Array, tunnels: int, found: Row) -> None:
    for _ in range(tunnels):
        if not may_be_tunnel(found) or found["fault"] == Fault.FRAGMENT:
            return
        link = enter_tunnel(data, found)
        if link == NONE:
            return
        if found["tunnel_source"] == NONE:
            found["tunnel_source"] = found["source"]
            found["tunnel_destination"] = found["destination"]
        found["mac"] = NONE
        _read_layers(data, link, ipv6_hosts, found)


@stream_kernel
def _read_layers(data: Array, link: int, ipv6_hosts: Array, found: Row) -> None:
    found["source"] = found["destination"] = found["flags"] = 0
    found["source_port"] = found["destination_port"] = 0
    found["transport"], found["fault"] = Transport.UNDECODED.value, Fault.NONE.value
    network = read_link(data, link, found)
    while network == BRIDGED:
        network = read_link(data, ETHERNET, found)
    has_transport_header = False
    if network == IPV4:
        has_transport_header = _read_ipv4(data, found)
    elif network == IPV6:
        has_transport_header = _read_ipv6(data, ipv6_hosts, found)
    elif network == ARP:
        _read_arp(data, found)
    elif network != NONE:
        found["fault"] = Fault.NOT_IP.value
    if has_transport_header:
        _read_transport(data, found)


@stream_kernel
def _read_arp(data: Array, found: Row) -> None:
    start = found["start"]
    if not holds(found, _ARP_LENGTH):
        return
    if u16(data, start + 2) != IPV4:
        found["fault"] = Fault.NOT_IP.value
        return
    found["transport"] = Transport.ARP.value
    # The address that is claimed, which is what other hosts will believe.
    found["mac"] = u48(data, start + _ARP_MAC_AT)
    found["source"] = u32(data, start + _ARP_SENDER_AT)
    found["destination"] = u32(data, start + _ARP_TARGET_AT)


@stream_kernel
def _end_at(found: Row, end: int) -> None:
    """Leave out the link's padding, or note that the snapshot length cut the packet."""
    if end > found["end"]:
        found["fault"] = Fault.CUT_SHORT.value
    else:
        found["end"] = end


@stream_kernel
def _note_fragment(found: Row, datagram: int, offset: int, is_last: bool) -> None:
    found["is_last"] = is_last and found["fault"] != Fault.CUT_SHORT
    found["fault"], found["fragment_start"] = Fault.FRAGMENT.value, found["start"]
    found["datagram"], found["offset"] = datagram, offset


@stream_kernel
def _read_ipv4(data: Array, found: Row) -> bool:
    start = found["start"]
    if not holds(found, _IPV4_HEADER):
        return False
    size = (u8(data, start) & 0x0F) * 4
    length = u16(data, start + _IPV4_LENGTH_AT)
    if u8(data, start) >> 4 != 4 or size < _IPV4_HEADER or 0 < length < size:
        found["fault"] = Fault.DAMAGED_HEADER.value
        return False
    if length:  # Segmentation offloading leaves it zero.
        _end_at(found, start + length)
    found["source"] = u32(data, start + _IPV4_SOURCE_AT)
    found["destination"] = u32(data, start + _IPV4_DESTINATION_AT)
    found["transport"] = u8(data, start + _IPV4_PROTOCOL_AT)
    found["start"] += size
    fragment = u16(data, start + _IPV4_FRAGMENT_AT)
    if fragment & (_IPV4_MORE_FRAGMENTS | _IPV4_FRAGMENT_OFFSET):
        offset, is_last = (
            8 * (fragment & _IPV4_FRAGMENT_OFFSET),
            not fragment & _IPV4_MORE_FRAGMENTS,
        )
        _note_fragment(found, u16(data, start + _IPV4_ID_AT), offset, is_last)
    return not fragment & _IPV4_FRAGMENT_OFFSET


@stream_kernel
def _read_ipv6(data: Array, ipv6_hosts: Array, found: Row) -> bool:
    start = found["start"]
    if not holds(found, _IPV6_HEADER):
        return False
    if u8(data, start) >> 4 != 6:
        found["fault"] = Fault.DAMAGED_HEADER.value
        return False
    length = u16(data, start + _IPV6_LENGTH_AT)
    if length:
        _end_at(found, start + _IPV6_HEADER + length)
    found["source"] = note_ipv6(ipv6_hosts, data, start + _IPV6_SOURCE_AT)
    found["destination"] = note_ipv6(ipv6_hosts, data, start + _IPV6_DESTINATION_AT)
    found["transport"] = u8(data, start + _IPV6_NEXT_AT)
    found["start"] += _IPV6_HEADER
    while found["transport"] in _IPV6_OPTIONS or found["transport"] == _IPV6_FRAGMENT:
        start = found["start"]
        if not holds(found, _IPV6_OPTION_UNIT):
            return False
        is_fragment = found["transport"] == _IPV6_FRAGMENT
        found["transport"] = u8(data, start)
        found["start"] += _IPV6_OPTION_UNIT * (1 if is_fragment else 1 + u8(data, start + 1))
        fragment = u16(data, start + 2) if is_fragment else 0
        if fragment & (_IPV6_MORE_FRAGMENTS | _IPV6_FRAGMENT_OFFSET):
            offset, is_last = fragment & _IPV6_FRAGMENT_OFFSET, not fragment & _IPV6_MORE_FRAGMENTS
            _note_fragment(found, u32(data, start + 4), offset, is_last)
        if fragment & _IPV6_FRAGMENT_OFFSET:
            return False
    if found["transport"] == Transport.ICMPV6 and holds(found, 1):
        is_discovery = u8(data, found["start"]) in _NEIGHBOUR_DISCOVERY
        found["transport"] = Transport.ARP.value if is_discovery else Transport.ICMPV6.value
    return True


@stream_kernel
def _read_transport(data: Array, found: Row) -> None:
    start = found["start"]
    if found["fault"] == Fault.FRAGMENT and found["end"] - start < _TCP_HEADER:
        return  # The next fragment has the rest of the header.
    if found["transport"] == Transport.TCP and holds(found, _TCP_HEADER):
        size = (u8(data, start + _TCP_OFFSET_AT) >> 4) * 4
        if size < _TCP_HEADER:
            found["fault"] = Fault.DAMAGED_HEADER.value
            return
        found["sequence"] = u32(data, start + _TCP_SEQUENCE_AT)
        found["acknowledged"] = u32(data, start + _TCP_ACK_AT)
        found["flags"] = u8(data, start + _TCP_FLAGS_AT)
    elif found["transport"] == Transport.UDP and holds(found, _UDP_HEADER):
        size = _UDP_HEADER
    else:
        return
    found["source_port"] = u16(data, start)
    found["destination_port"] = u16(data, start + 2)
    found["start"] = min(start + size, found["end"])
