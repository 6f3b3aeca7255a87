"""Link, IP and transport headers: who sent a frame to whom, and where its payload is.

Checksums are not checked, because offloading leaves them wrong in most captures.
"""

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8, u16, u32, u48
from loopwarden.core.hosts import note_ipv6
from loopwarden.core.tables import Fault, Transport

# Link types, from the list that tcpdump.org keeps.
_NULL, _ETHERNET, _RAW, _LOOP, _COOKED, _RAW_IPV4, _RAW_IPV6 = 0, 1, 101, 108, 113, 228, 229
_COOKED_2 = 276
_LOOPBACK_HEADER = 4
_ETHERNET_HEADER, _ETHERNET_SOURCE_AT, _ETHERNET_TYPE_AT = 14, 6, 12
_COOKED_HEADER, _COOKED_SIZE_AT, _COOKED_SOURCE_AT, _COOKED_TYPE_AT = 16, 5, 6, 14
_COOKED_2_HEADER, _COOKED_2_SIZE_AT, _COOKED_2_SOURCE_AT = 20, 11, 12
_MAC_BYTES = 6

_IPV4, _ARP, _IPV6 = 0x0800, 0x0806, 0x86DD
_VLAN_TYPES, _VLAN_TAG = (0x8100, 0x88A8, 0x9100), 4
_ARP_LENGTH, _ARP_MAC_AT, _ARP_SENDER_AT, _ARP_TARGET_AT = 28, 8, 14, 24
_IPV4_HEADER, _IPV4_LENGTH_AT, _IPV4_FRAGMENT_AT, _IPV4_PROTOCOL_AT = 20, 2, 6, 9
_IPV4_SOURCE_AT, _IPV4_DESTINATION_AT = 12, 16
_IPV4_MORE_FRAGMENTS, _IPV4_FRAGMENT_OFFSET = 0x2000, 0x1FFF
_IPV6_HEADER, _IPV6_LENGTH_AT, _IPV6_NEXT_AT, _IPV6_SOURCE_AT = 40, 4, 6, 8
_IPV6_DESTINATION_AT = 24
_IPV6_OPTIONS, _IPV6_FRAGMENT, _IPV6_OPTION_UNIT = (0, 43, 60), 44, 8
_IPV6_MORE_FRAGMENTS, _IPV6_FRAGMENT_OFFSET = 0x0001, 0xFFF8
_NEIGHBOUR_DISCOVERY = (133, 134, 135, 136)
_TCP_HEADER, _TCP_SEQUENCE_AT, _TCP_OFFSET_AT, _TCP_FLAGS_AT = 20, 4, 12, 13
_UDP_HEADER = 8

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10

HEADERS = np.dtype(
    [
        ("source", "i8"),
        ("destination", "i8"),
        ("mac", "i8"),
        ("transport", "i8"),
        ("source_port", "i8"),
        ("destination_port", "i8"),
        ("sequence", "i8"),
        ("flags", "i8"),
        ("start", "i8"),  # What is left of the frame after the headers that have been read.
        ("end", "i8"),
        ("fault", "i8"),
    ]
)


@stream_kernel
def read_headers(data: Array, frame: Row, ipv6_hosts: Array, found: Row) -> None:
    found["source"] = found["destination"] = found["flags"] = 0
    found["source_port"] = found["destination_port"] = 0
    found["mac"] = NONE
    found["transport"] = Transport.UNDECODED.value
    found["fault"] = Fault.NONE.value
    found["start"] = frame["start"]
    found["end"] = frame["start"] + frame["captured"]

    network = _read_link(data, frame["link"], found)
    has_transport_header = False
    if network == _IPV4:
        has_transport_header = _read_ipv4(data, found)
    elif network == _IPV6:
        has_transport_header = _read_ipv6(data, ipv6_hosts, found)
    elif network == _ARP:
        _read_arp(data, found)
    elif network != NONE:
        found["fault"] = Fault.NOT_IP.value
    if has_transport_header:
        _read_transport(data, found)


@stream_kernel
def _holds(found: Row, size: int) -> bool:
    if found["end"] - found["start"] < size:
        found["fault"] = Fault.CUT_SHORT.value
        return False
    return True


@stream_kernel
def _read_link(data: Array, link: int, found: Row) -> int:
    """Step over the link header and return the EtherType of what follows, or NONE."""
    start = found["start"]
    if link == _ETHERNET:
        if not _holds(found, _ETHERNET_HEADER):
            return NONE
        found["mac"] = u48(data, start + _ETHERNET_SOURCE_AT)
        network, size = u16(data, start + _ETHERNET_TYPE_AT), _ETHERNET_HEADER
    elif link == _COOKED:
        if not _holds(found, _COOKED_HEADER):
            return NONE
        if u8(data, start + _COOKED_SIZE_AT) == _MAC_BYTES:
            found["mac"] = u48(data, start + _COOKED_SOURCE_AT)
        network, size = u16(data, start + _COOKED_TYPE_AT), _COOKED_HEADER
    elif link == _COOKED_2:
        if not _holds(found, _COOKED_2_HEADER):
            return NONE
        if u8(data, start + _COOKED_2_SIZE_AT) == _MAC_BYTES:
            found["mac"] = u48(data, start + _COOKED_2_SOURCE_AT)
        network, size = u16(data, start), _COOKED_2_HEADER
    elif link in (_NULL, _LOOP, _RAW, _RAW_IPV4, _RAW_IPV6):
        # Systems disagree on the loopback header's family numbers, so the IP version decides.
        size = _LOOPBACK_HEADER if link in (_NULL, _LOOP) else 0
        if not _holds(found, size + 1):
            return NONE
        network = _IPV6 if u8(data, start + size) >> 4 == 6 else _IPV4
    else:
        found["fault"] = Fault.UNKNOWN_LINK.value
        return NONE
    found["start"] += size
    while network in _VLAN_TYPES:
        if not _holds(found, _VLAN_TAG):
            return NONE
        network = u16(data, found["start"] + 2)
        found["start"] += _VLAN_TAG
    return network


@stream_kernel
def _read_arp(data: Array, found: Row) -> None:
    start = found["start"]
    if not _holds(found, _ARP_LENGTH):
        return
    if u16(data, start + 2) != _IPV4:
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
def _read_ipv4(data: Array, found: Row) -> bool:
    start = found["start"]
    if not _holds(found, _IPV4_HEADER):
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
        found["fault"] = Fault.FRAGMENT.value
    return not fragment & _IPV4_FRAGMENT_OFFSET


@stream_kernel
def _read_ipv6(data: Array, ipv6_hosts: Array, found: Row) -> bool:
    start = found["start"]
    if not _holds(found, _IPV6_HEADER):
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
        if not _holds(found, _IPV6_OPTION_UNIT):
            return False
        is_fragment = found["transport"] == _IPV6_FRAGMENT
        found["transport"] = u8(data, start)
        found["start"] += _IPV6_OPTION_UNIT * (1 if is_fragment else 1 + u8(data, start + 1))
        fragment = u16(data, start + 2) if is_fragment else 0
        if fragment & (_IPV6_MORE_FRAGMENTS | _IPV6_FRAGMENT_OFFSET):
            found["fault"] = Fault.FRAGMENT.value
        if fragment & _IPV6_FRAGMENT_OFFSET:
            return False
    if found["transport"] == Transport.ICMPV6 and _holds(found, 1):
        is_discovery = u8(data, found["start"]) in _NEIGHBOUR_DISCOVERY
        found["transport"] = Transport.ARP.value if is_discovery else Transport.ICMPV6.value
    return True


@stream_kernel
def _read_transport(data: Array, found: Row) -> None:
    start = found["start"]
    if found["transport"] == Transport.TCP and _holds(found, _TCP_HEADER):
        size = (u8(data, start + _TCP_OFFSET_AT) >> 4) * 4
        if size < _TCP_HEADER:
            found["fault"] = Fault.DAMAGED_HEADER.value
            return
        found["sequence"] = u32(data, start + _TCP_SEQUENCE_AT)
        found["flags"] = u8(data, start + _TCP_FLAGS_AT)
    elif found["transport"] == Transport.UDP and _holds(found, _UDP_HEADER):
        size = _UDP_HEADER
    else:
        return
    found["source_port"] = u16(data, start)
    found["destination_port"] = u16(data, start + 2)
    found["start"] = min(start + size, found["end"])
