import struct

import pytest

from loopwarden.base.arrays import NONE
from loopwarden.core.tables import Fault, Transport
from tests.frames import HMI, PLC, adu, ethernet, ip, tcp
from tests.protocols.decoding import decode

SEGMENT = tcp(40000, 502, payload=adu(b"\x06\x00\x07\x00\x2a"))
WRITE = [("write", "holding", 7, [42])]
MAC = bytes.fromhex("02aabbccddee")
LINKS = {
    "Ethernet, padded": (1, lambda kind, packet: bytes(6) + MAC + kind + packet + bytes(9)),
    "VLAN": (1, lambda kind, packet: bytes(6) + MAC + b"\x81\x00\x00\x05" + kind + packet),
    "two VLANs": (
        1,
        lambda kind, packet: bytes(6) + MAC + b"\x88\xa8\x00\x01\x81\x00\x00\x05" + kind + packet,
    ),
    "Linux cooked": (113, lambda kind, packet: b"\0\0\0\1\0\6" + MAC + bytes(2) + kind + packet),
    "Linux cooked 2": (276, lambda kind, packet: kind + bytes(9) + b"\6" + MAC + bytes(2) + packet),
    "BSD loopback": (0, lambda kind, packet: b"\2\0\0\0" + packet),
    "OpenBSD loopback": (108, lambda kind, packet: b"\0\0\0\2" + packet),
    "raw": (101, lambda kind, packet: packet),
}


@pytest.mark.parametrize(("client", "server"), [(HMI, PLC), ("fd00::2", "fd00::5")])
@pytest.mark.parametrize("name", LINKS)
def test_each_link(name, client, server):
    link, wrap = LINKS[name]
    frame = wrap(b"\x86\xdd" if ":" in client else b"\x08\x00", ip(client, server, 6, SEGMENT))
    decoded = decode([(0, frame)], link)
    packet = decoded.packets[0]
    assert [decoded.hosts.address(packet[end]) for end in ("client", "server")] == [client, server]
    assert packet["mac"] == (int.from_bytes(MAC) if MAC in frame else NONE)
    assert decoded.values == WRITE
    assert decoded.faults == []


def test_ipv6_extension_headers():
    hop_by_hop = bytes([6, 0]) + bytes(6)
    assert (
        decode([(0, ethernet(ip("fd00::2", "fd00::5", 0, hop_by_hop + SEGMENT)))]).values == WRITE
    )


def test_the_zero_length_that_offloading_leaves():
    packet = ip(HMI, PLC, 6, SEGMENT)
    assert decode([(0, ethernet(packet[:2] + bytes(2) + packet[4:]))]).values == WRITE


def test_arp_gives_the_claimed_address():
    claim = b"\0\1\x08\0\6\4\0\2" + MAC + bytes([10, 0, 0, 5]) + bytes(6) + bytes([10, 0, 0, 2])
    decoded = decode([(0, bytes(12) + b"\x08\x06" + claim)])
    packet = decoded.packets[0]
    assert (packet["transport"], packet["mac"]) == (Transport.ARP, int.from_bytes(MAC))
    assert decoded.hosts.address(packet["client"]) == PLC


def test_what_cannot_be_decoded_says_why():
    frame = ethernet(ip(HMI, PLC, 6, SEGMENT))
    fragment = frame[:20] + struct.pack(">H", 3) + frame[22:]
    frames = [
        bytes(12) + b"\x88\xcc" + bytes(40),
        frame[:-3],
        fragment,
        frame[:14] + b"\x41" + frame[15:],
    ]
    decoded = decode([(0, each) for each in frames])
    assert decoded.faults == [Fault.NOT_IP, Fault.CUT_SHORT, Fault.FRAGMENT, Fault.DAMAGED_HEADER]
    assert decode([(0, frame)], link=105).faults == [Fault.UNKNOWN_LINK]
