"""Link headers, and the tags that switches put between them and the network's."""

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8, u16, u32, u48
from loopwarden.capture.fields import holds
from loopwarden.core.tables import Fault

# Link types, from the list that tcpdump.org keeps.
_NULL, ETHERNET, RAW, _LOOP, _COOKED, _RAW_IPV4, _RAW_IPV6 = 0, 1, 101, 108, 113, 228, 229
_COOKED_2 = 276
_LOOPBACK_HEADER = 4
_ETHERNET_HEADER, _ETHERNET_SOURCE_AT, _ETHERNET_TYPE_AT = 14, 6, 12
_COOKED_HEADER, _COOKED_SIZE_AT, _COOKED_SOURCE_AT, _COOKED_TYPE_AT = 16, 5, 6, 14
_COOKED_2_HEADER, _COOKED_2_SIZE_AT, _COOKED_2_SOURCE_AT = 20, 11, 12
_MAC_BYTES = 6

# EtherTypes. The last is that of a whole Ethernet frame in a tunnel.
IPV4, ARP, IPV6, BRIDGED = 0x0800, 0x0806, 0x86DD, 0x6558
_VLAN_TYPES, _VLAN_TAG = (0x8100, 0x88A8, 0x9100), 4
_HSR_AND_VN_TAG, _LONG_TAG = (0x892F, 0x8926), 6
_MPLS_TYPES, _LABEL, _LAST_LABEL = (0x8847, 0x8848), 4, 0x100


@stream_kernel
def read_link(data: Array, link: int, found: Row) -> int:
    """Step over the link's header and tags, and return the EtherType of what follows, or NONE."""
    return _skip_tags(data, _read_header(data, link, found), found)


@stream_kernel
def _read_header(data: Array, link: int, found: Row) -> int:
    start = found["start"]
    if link == ETHERNET:
        if not holds(found, _ETHERNET_HEADER):
            return NONE
        found["mac"] = u48(data, start + _ETHERNET_SOURCE_AT)
        network, size = u16(data, start + _ETHERNET_TYPE_AT), _ETHERNET_HEADER
    elif link == _COOKED:
        if not holds(found, _COOKED_HEADER):
            return NONE
        if u8(data, start + _COOKED_SIZE_AT) == _MAC_BYTES:
            found["mac"] = u48(data, start + _COOKED_SOURCE_AT)
        network, size = u16(data, start + _COOKED_TYPE_AT), _COOKED_HEADER
    elif link == _COOKED_2:
        if not holds(found, _COOKED_2_HEADER):
            return NONE
        if u8(data, start + _COOKED_2_SIZE_AT) == _MAC_BYTES:
            found["mac"] = u48(data, start + _COOKED_2_SOURCE_AT)
        network, size = u16(data, start), _COOKED_2_HEADER
    elif link in (_NULL, _LOOP, RAW, _RAW_IPV4, _RAW_IPV6):
        # Systems disagree on the loopback header's family numbers, so the IP version decides.
        size = _LOOPBACK_HEADER if link in (_NULL, _LOOP) else 0
        if not holds(found, size + 1):
            return NONE
        network = IPV6 if u8(data, start + size) >> 4 == 6 else IPV4
    else:
        found["fault"] = Fault.UNKNOWN_LINK.value
        return NONE
    found["start"] += size
    return network


@stream_kernel
def _skip_tags(data: Array, network: int, found: Row) -> int:
    while network in _VLAN_TYPES or network in _HSR_AND_VN_TAG:
        size = _VLAN_TAG if network in _VLAN_TYPES else _LONG_TAG
        if not holds(found, size):
            return NONE
        found["start"] += size
        network = u16(data, found["start"] - 2)
    while network in _MPLS_TYPES:
        if not holds(found, 2 * _LABEL):
            return NONE
        found["start"] += _LABEL
        if u32(data, found["start"] - _LABEL) & _LAST_LABEL:
            # No field says what labels carry. A pseudowire's control word starts with 0 (RFC 4385).
            version = u8(data, found["start"]) >> 4
            found["start"] += _LABEL * (version == 0)
            network = IPV4 if version == 4 else IPV6 if version == 6 else BRIDGED
    return network
