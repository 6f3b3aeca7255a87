"""Connections and datagrams: framing, spooling, and the limits that keep the decoy answering.

When there are too many connections, a new one takes the place of the least useful, so that holding
connections open locks nobody out.
"""

import asyncio
import logging
import socket
from collections import Counter, OrderedDict
from collections.abc import Callable
from time import monotonic
from typing import Protocol, cast

from loopwarden.decoy.limits import Bucket, Limits
from loopwarden.decoy.packets import DECOY, VISITOR, Endpoint, TcpTranscript, datagram
from loopwarden.decoy.spool import Spool

_READ_BYTES = 2048  # At a time, so that one connection cannot keep the others waiting.
_SOCKET_BYTES = 1 << 15
_REMEMBERED = 4096  # Addresses without a connection.
_MOST_DEBT_SECONDS = 5
# A datagram's sender can be forged, so replies are few: a burst and a rate, for each and for all.
_REPLIES_EACH, _REPLIES = (4, 0.2), (20, 2.0)
_ANNOUNCEMENTS = 20, 0.2

log = logging.getLogger(__name__)


class Session(Protocol):
    """A server's side of one connection."""

    header_size: int
    is_over: bool

    def size_of(self, data: bytes, start: int) -> int:
        """The size of the message whose header is at `start`, or 0 if there can be none."""

    def answer(self, message: bytes) -> bytes:
        """The reply, which may be empty."""


class Visitor:
    """What one address is using of the decoy."""

    def __init__(self, limits: Limits) -> None:
        self.connections: set[Connection] = set()
        self.allowance = Bucket(limits.burst_bytes, limits.bytes_a_second)
        self.replies = Bucket(*_REPLIES_EACH)


class Visitors:
    """All who are connected. It decides who is admitted, and who gives way."""

    def __init__(self, spool: Spool, limits: Limits) -> None:
        self.spool, self.limits = spool, limits
        self.counts: Counter[str] = Counter()
        self.inbox = memoryview(bytearray(_READ_BYTES))
        self.replies = Bucket(*_REPLIES)
        self.datagram_allowance = Bucket(limits.burst_bytes // 16, limits.bytes_a_second // 16)
        self._known: OrderedDict[str, Visitor] = OrderedDict()
        self._connections: set[Connection] = set()
        self._announcements = Bucket(*_ANNOUNCEMENTS)

    def at(self, address: str) -> Visitor:
        if address not in self._known:
            if self._announcements.take(monotonic()):
                log.info("New visitor: %s", address)
            if len(self._known) >= _REMEMBERED + self.limits.connections:
                del self._known[next(key for key, v in self._known.items() if not v.connections)]
            self._known[address] = Visitor(self.limits)
        self._known.move_to_end(address)
        return self._known[address]

    def admit(self, connection: "Connection") -> None:
        own = connection.visitor.connections
        if len(own) >= self.limits.connections_each:
            min(own, key=Connection.worth).drop("displaced")
        elif len(self._connections) >= self.limits.connections:
            min(self._connections, key=Connection.worth).drop("displaced")
        own.add(connection)
        self._connections.add(connection)
        self.counts["connections"] += 1

    def forget(self, connection: "Connection") -> None:
        connection.visitor.connections.remove(connection)
        self._connections.remove(connection)

    def drop_overdue(self, now: float) -> None:
        for connection in [each for each in self._connections if each.deadline < now]:
            connection.drop("timed out")

    def drop_all(self) -> None:
        for connection in list(self._connections):
            connection.drop()


class Connection(asyncio.BufferedProtocol):
    """One visitor's TCP connection: cuts it into messages, answers them and spools both."""

    def __init__(self, visitors: Visitors, greet: Callable[[Endpoint], Session]) -> None:
        self._visitors, self._greet, self._limits = visitors, greet, visitors.limits
        self._waiting = b""
        self._is_open = self._has_spoken = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        peer, own = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if peer is None:  # It was reset before it could be accepted.
            self._transport.abort()
            return
        self.visitor, now = self._visitors.at(peer[0]), monotonic()
        if self.visitor.allowance.charge(0, now) > _MOST_DEBT_SECONDS:
            self._visitors.counts["refused"] += 1
            self._transport.abort()
            return
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, option, _SOCKET_BYTES)
        self._transport.set_write_buffer_limits(self._limits.unsent_bytes)
        self._session, self._packets = self._greet(own[:2]), TcpTranscript(peer[:2], own[:2])
        self._is_open, self.deadline = True, now + self._limits.message_seconds
        self._visitors.admit(self)
        self._spool(self._packets.opening(), now)

    def worth(self) -> tuple[bool, int, float]:
        """Least for a silent one, then for one of many from its address, then for an idle one."""
        return self._has_spoken, -len(self.visitor.connections), self.deadline

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._visitors.inbox

    def buffer_updated(self, nbytes: int) -> None:
        session, packets, now = self._session, self._packets, monotonic()
        data, start, is_garbage = self._waiting + self._visitors.inbox[:nbytes], 0, False
        replies = blocks = b""
        while start + session.header_size <= len(data) and not session.is_over:
            size = session.size_of(data, start)
            if not size or start + size > len(data):
                is_garbage = not size
                break
            message, start = data[start : start + size], start + size
            blocks += packets.sent(VISITOR, message)
            if reply := session.answer(message):
                replies += reply
                blocks += packets.sent(DECOY, reply)
        if start:
            self._has_spoken = True
            self.deadline = now + self._limits.idle_seconds
        self._waiting = data[start:]
        if self._waiting:
            self.deadline = min(self.deadline, now + self._limits.message_seconds)
        self._spool(blocks, now)
        self._transport.write(replies)
        if is_garbage or session.is_over:
            self.drop("spoke another protocol" if is_garbage else None)

    def _spool(self, blocks: bytes, now: float) -> None:
        self._visitors.spool.add(blocks)
        debt = self.visitor.allowance.charge(len(blocks), now)
        if debt > 0 and self._is_open:
            self.deadline += debt
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(debt, self._transport.resume_reading)

    def pause_writing(self) -> None:
        self.drop("took no replies")

    def drop(self, cause: str | None = None) -> None:
        if cause and self._is_open:
            self._visitors.counts[cause] += 1
        self._end(DECOY)
        self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(VISITOR)

    def _end(self, side: int) -> None:
        if self._is_open:
            self._is_open = False
            self._visitors.forget(self)
            rest = self._packets.sent(VISITOR, self._waiting) if self._waiting else b""
            self._spool(rest + self._packets.closing(side), monotonic())


class Datagrams(asyncio.DatagramProtocol):
    """Answers and spools what visitors send over UDP."""

    def __init__(self, visitors: Visitors, answer: Callable[[Endpoint, bytes], bytes]) -> None:
        self._visitors, self._answer = visitors, answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)
        self._own: Endpoint = transport.get_extra_info("sockname")[:2]

    def datagram_received(self, data: bytes, addr: Endpoint) -> None:
        visitors, now = self._visitors, monotonic()
        block = datagram(addr[:2], self._own, data)
        visitors.counts["datagrams"] += 1
        if not visitors.datagram_allowance.take(now, len(block)):
            visitors.counts["datagrams not kept"] += 1
            return
        visitors.spool.add(block)
        reply = self._answer(self._own, data)
        if reply and visitors.at(addr[0]).replies.take(now) and visitors.replies.take(now):
            self._transport.sendto(reply, addr)
            visitors.spool.add(datagram(self._own, addr[:2], reply))
