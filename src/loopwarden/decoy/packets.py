"""What went through a socket, as pcapng blocks of IP packets.

An unprivileged program sees only the bytes of a connection. So addresses, ports, times and payloads
are true, while the rest of each header is made up to fit them.
"""

import secrets
import struct
import time
from ipaddress import ip_address

from loopwarden.capture import pcapng
from loopwarden.capture.fields import ACK, FIN, PSH, SYN
from loopwarden.core.tables import Transport

Endpoint = tuple[str, int]
VISITOR, DECOY = 0, 1

_RAW_IP = 101
_SEGMENT, _HOPS, _WINDOW, _DONT_FRAGMENT = 1460, 64, 0xFFFF, 0x4000
_IPV4, _IPV6 = struct.Struct(">HHHHBBH8s"), struct.Struct(">IHBB32s")
_TCP, _UDP = struct.Struct(">IIIHHHH"), struct.Struct(">IHH")
_IPV4_START, _IPV6_START, _TCP_WORDS = 0x4500, 6 << 28, 5 << 12


def file_header(comment: str) -> bytes:
    return pcapng.section(comment) + pcapng.interface(_RAW_IP)


class _Direction:
    """The packets from one endpoint to another.

    A number and the sum of its 16-bit words are equal modulo 0xFFFF, so the Internet checksum
    (RFC 1071) of some fields is minus their plain sum, whatever their sizes.
    """

    def __init__(self, source: Endpoint, destination: Endpoint, transport: Transport) -> None:
        self._hosts = ip_address(source[0]).packed + ip_address(destination[0]).packed
        self._ports, self._transport = source[1] << 16 | destination[1], int(transport)
        self._sum = int.from_bytes(self._hosts) % 0xFFFF + self._transport
        self.sequence = secrets.randbits(32)

    def segment(self, flags: int, acknowledged: int, payload: bytes = b"") -> bytes:
        size, sequence, flags = _TCP.size + len(payload), self.sequence, _TCP_WORDS | flags
        total = self._sum + size + self._ports + sequence + acknowledged + flags + _sum(payload)
        self.sequence = sequence + (len(payload) or flags & (SYN | FIN) > 0) & 0xFFFF_FFFF
        header = _TCP.pack(self._ports, sequence, acknowledged, flags, _WINDOW, -total % 0xFFFF, 0)
        return self._packet(header + payload)

    def datagram(self, payload: bytes) -> bytes:
        size = _UDP.size + len(payload)
        checksum = -(self._sum + 2 * size + self._ports + _sum(payload)) % 0xFFFF
        return self._packet(_UDP.pack(self._ports, size, checksum or 0xFFFF) + payload)

    def _packet(self, content: bytes) -> bytes:
        if len(self._hosts) == 8:
            size = _IPV4.size + len(content)
            checksum = -(_IPV4_START + size + _DONT_FRAGMENT + (_HOPS << 8) + self._sum) % 0xFFFF
            header = _IPV4.pack(
                _IPV4_START, size, 0, _DONT_FRAGMENT, _HOPS, self._transport, checksum, self._hosts
            )
        else:
            size = _IPV6.size + len(content)
            header = _IPV6.pack(_IPV6_START, len(content), self._transport, _HOPS, self._hosts)
        return pcapng.packet(0, time.time_ns() // 1000, size, header + content)


def _sum(payload: bytes) -> int:
    return (int.from_bytes(payload) << 8 * (len(payload) & 1)) % 0xFFFF


def datagram(source: Endpoint, destination: Endpoint, payload: bytes) -> bytes:
    return _Direction(source, destination, Transport.UDP).datagram(payload)


class TcpTranscript:
    """One TCP connection. A side is VISITOR or DECOY."""

    def __init__(self, visitor: Endpoint, decoy: Endpoint) -> None:
        self._sides = (
            _Direction(visitor, decoy, Transport.TCP),
            _Direction(decoy, visitor, Transport.TCP),
        )

    def opening(self) -> bytes:
        first = self._sides[VISITOR].segment(SYN, 0)
        return first + self._segment(DECOY, SYN) + self._segment(VISITOR, 0)

    def sent(self, side: int, payload: bytes) -> bytes:
        if len(payload) <= _SEGMENT:
            return self._segment(side, PSH, payload)
        return b"".join(
            self._segment(side, PSH, payload[start : start + _SEGMENT])
            for start in range(0, len(payload), _SEGMENT)
        )

    def closing(self, side: int) -> bytes:
        return self._segment(side, FIN) + self._segment(1 - side, FIN) + self._segment(side, 0)

    def _segment(self, side: int, flags: int, payload: bytes = b"") -> bytes:
        return self._sides[side].segment(flags | ACK, self._sides[1 - side].sequence, payload)
