"""The ways in which a mirror wraps a frame, and in which IP divides one."""

import struct

from tests.frames import ethernet, ip

SWITCH, SENSOR = "192.0.2.1", "192.0.2.2"


def _gre(flags, content, header=b""):
    return lambda frame: ethernet(
        ip(SWITCH, SENSOR, 47, struct.pack(">HH", flags, content) + header + frame)
    )


def _udp(port, header):
    return lambda frame: udp(SWITCH, SENSOR, 50_000, port, header + frame)


def udp(source, destination, source_port, destination_port, payload):
    header = struct.pack(">HHHH", source_port, destination_port, 8 + len(payload), 0)
    return ethernet(ip(source, destination, 17, header + payload))


def _tag(octets):
    return lambda frame: frame[:12] + octets + frame[12:]


WRAPPINGS = {
    "ERSPAN I": _gre(0, 0x88BE),
    "ERSPAN II": _gre(0x1000, 0x88BE, bytes(4) + b"\x10" + bytes(7)),
    "ERSPAN III": _gre(0x1000, 0x22EB, bytes(4) + b"\x20" + bytes(10) + b"\1" + bytes(8)),
    "GRE": _gre(0xA000, 0x6558, bytes(8)),
    "VXLAN": _udp(4789, b"\x08" + bytes(7)),
    "TZSP": _udp(37008, b"\1\0\0\1" + b"\0\x28\2ab\1"),
    "HSR": _tag(b"\x89\x2f" + bytes(4)),
    "VN-Tag": _tag(b"\x89\x26" + bytes(4)),
    "PRP": lambda frame: frame + b"\0\1\xa0\x40\x88\xfb",
    "MPLS": lambda frame: frame[:12] + b"\x88\x47\0\1\0\x40\0\2\1\x40" + bytes(4) + frame,
}


def fragments(frame, size, number=7):
    """Those of an Ethernet frame with IPv4, each with `size` bytes, a multiple of eight."""
    head, payload = frame[:34], frame[34:]
    return [
        head[:16]
        + struct.pack(">HHH", 20 + len(part), number, at // 8 | (at + size < len(payload)) << 13)
        + head[22:]
        + part
        for at in range(0, len(payload), size)
        for part in [payload[at : at + size]]
    ]
