"""The tunnels through which a mirror sends its frames: GRE with ERSPAN, VXLAN and TZSP."""

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8, u16, u32
from loopwarden.capture.links import BRIDGED, ETHERNET, IPV4, IPV6, RAW
from loopwarden.core.tables import Transport

_GRE, _GRE_HEADER, _GRE_FIELD = 47, 4, 4
_HAS_CHECKSUM, _HAS_KEY, _HAS_SEQUENCE, _ROUTING_AND_VERSION = 0x8000, 0x2000, 0x1000, 0x4007
_ERSPAN, _ERSPAN_HEADER = 0x88BE, 8  # Type I has no sequence number, and no header either.
_ERSPAN_3, _ERSPAN_3_HEADER, _ERSPAN_3_FLAGS_AT, _PLATFORM_HEADER = 0x22EB, 12, 10, 8
_IP_FRAME = 2
_VXLAN_PORTS, _VXLAN_HEADER, _HAS_NETWORK_ID = (4789, 8472), 8, 0x08
# Version 1, a packet that was received or is to be sent, Ethernet. Users choose its port.
_TZSP_STARTS, _TZSP_HEADER, _PADDING, _END = (0x01000001, 0x01010001), 4, 0, 1
_LEAST_FRAME = 34


@stream_kernel
def enter_tunnel(data: Array, found: Row) -> int:
    """Step over a tunnel's header and return the link type inside, or NONE if there is none."""
    payload, link, size = data[found["start"] : found["end"]], NONE, 0
    if len(payload) < _LEAST_FRAME:
        return NONE
    if found["transport"] == _GRE:
        link, size = _read_gre(payload)
    elif found["destination_port"] in _VXLAN_PORTS and u8(payload, 0) & _HAS_NETWORK_ID:
        link, size = ETHERNET, _VXLAN_HEADER
    elif u32(payload, 0) in _TZSP_STARTS:
        size = _TZSP_HEADER
        while size + _LEAST_FRAME < len(payload) and link == NONE:
            tag = u8(payload, size)
            size += 1 if tag in (_PADDING, _END) else 2 + u8(payload, size + 1)
            link = ETHERNET if tag == _END else NONE
    found["start"] += size * (link != NONE)
    return link


@stream_kernel
def may_be_tunnel(found: Row) -> bool:
    return bool(found["transport"] == _GRE or found["transport"] == Transport.UDP)


@stream_kernel
def _read_gre(payload: Array) -> tuple[int, int]:
    flags, content, size = u16(payload, 0), u16(payload, 2), _GRE_HEADER
    if flags & _ROUTING_AND_VERSION:
        return NONE, 0
    for field in (_HAS_CHECKSUM, _HAS_KEY, _HAS_SEQUENCE):
        size += _GRE_FIELD * bool(flags & field)
    if content == _ERSPAN:
        return ETHERNET, size + _ERSPAN_HEADER * bool(flags & _HAS_SEQUENCE)
    if content == _ERSPAN_3:
        flags = u16(payload, size + _ERSPAN_3_FLAGS_AT)
        link = RAW if flags >> 10 & 0x1F == _IP_FRAME else ETHERNET
        return link, size + _ERSPAN_3_HEADER + _PLATFORM_HEADER * (flags & 1)
    return (ETHERNET if content == BRIDGED else RAW if content in (IPV4, IPV6) else NONE), size
