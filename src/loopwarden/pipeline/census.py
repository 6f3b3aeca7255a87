"""Counts what captures hold, and what in them could not be used."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import KeyTable
from loopwarden.core.hosts import Hosts
from loopwarden.core.tables import NO_PROTOCOL, Action, Batch, Fault, Role, is_flow
from loopwarden.core.vocabulary import FAULTS, OPERATIONS
from loopwarden.pipeline.mirror import Tally
from loopwarden.protocols import registry
from loopwarden.protocols.ports import service_name

MAX_LISTED = 1 << 16  # Of conversations and of flows. Further ones are counted together.


class _Sort(IntEnum):
    """What is counted of messages. Exceptions and actions count inner services too."""

    REQUESTS = Role.REQUEST.value
    REPLIES = Role.REPLY.value
    UNSOLICITED = Role.UNSOLICITED.value
    PAIRED = 3
    ONE_WAY = 4
    MALFORMED = 5
    EXCEPTIONS = 6
    DATAGRAMS = 7  # The I/O among the unsolicited.
    ASKED = 8  # From here on, the requests for each action.


_MESSAGES = _Sort.REQUESTS, _Sort.REPLIES, _Sort.UNSOLICITED
_COLUMNS = _Sort.ASKED + len(Action)


class Totals:
    """Counts packets and messages, and what gave no message, by cause."""

    def __init__(self) -> None:
        self.packets = 0
        self.first_time: int | None = None
        self.last_time: int | None = None
        self._faults = np.zeros(len(Fault), np.int64)
        # The last row, which is row NONE, is for the messages of no listed conversation.
        self._counts = np.zeros((1, _COLUMNS), np.int64)

    def observe(self, batch: Batch) -> Batch:
        packets = batch.packets
        if self.first_time is None:
            self.first_time = int(packets["time"][0])
        self.last_time = int(packets["time"][-1])
        self.packets += len(packets)
        self._faults += np.bincount(packets["fault"], minlength=len(Fault))
        _count(batch.messages, self._conversations(batch), self._counts)
        return batch

    def _conversations(self, batch: Batch) -> Array:
        """The row of counts for each message."""
        return np.full(len(batch.messages), NONE)

    def _total(self, *sorts: _Sort) -> int:
        return int(self._counts[:, sorts].sum())

    @property
    def messages(self) -> int:
        return self._total(*_MESSAGES)

    @property
    def unanswered(self) -> int:
        return self._total(_Sort.REQUESTS) - self._total(_Sort.PAIRED, _Sort.ONE_WAY)

    def tally(self) -> Tally:
        requests = self._total(_Sort.REQUESTS) - self._total(_Sort.ONE_WAY)
        sides = requests, self._total(_Sort.REPLIES), self._total(_Sort.PAIRED)
        return Tally(self.packets, int(self._faults[Fault.CUT_SHORT]), *sides)

    def skipped(self) -> dict[str, int]:
        """What gave no message or no values, by cause."""
        counts = {cause: int(self._faults[fault]) for fault, cause in FAULTS.items()}
        unpaired = self._total(_Sort.REPLIES) - self._total(_Sort.PAIRED)
        counts["replies whose request was not seen"] = unpaired
        counts["malformed messages"] = self._total(_Sort.MALFORMED)
        return {cause: count for cause, count in counts.items() if count}


@dataclass(frozen=True)
class Conversation:
    """What one client and one server said to each other in one protocol."""

    client: str  # Of I/O, the consumer or the multicast group.
    server: str
    protocol: str
    requests: int
    writes: int
    operations: dict[str, int]  # The requests for stops, downloads, tag listings and the like.
    replies: int
    exceptions: int
    io: int  # Datagrams from the server.
    unsolicited: int  # Other messages that nobody asked for.


@dataclass(frozen=True)
class Flow:
    """Traffic from a client to a service that is not decoded."""

    client: str
    server: str
    service: str
    packets: int


class Census(Totals):
    """Totals, and who talks to whom."""

    def __init__(self, hosts: Hosts) -> None:
        super().__init__()
        self.hosts, self.values = hosts, 0
        self._pairs, self._flows = KeyTable(3, MAX_LISTED), KeyTable(4, MAX_LISTED)
        self._counts = np.zeros((MAX_LISTED + 1, _COLUMNS), np.int64)
        self._flow_packets = np.zeros(MAX_LISTED + 1, np.int64)

    def _conversations(self, batch: Batch) -> Array:
        rows = batch.messages["packet"].copy()
        return self._pairs.add(
            *(batch.packets[name][rows] for name in ("client", "server", "protocol"))
        )

    def observe(self, batch: Batch) -> Batch:
        packets = batch.packets
        other = packets.take(np.flatnonzero(packets["protocol"] == NO_PROTOCOL))
        other = other.take(np.flatnonzero(is_flow(other)))
        columns = (other[name] for name in ("client", "server", "transport", "server_port"))
        np.add.at(self._flow_packets, self._flows.add(*columns), 1)
        self.values += _count_values(batch.spans)
        return super().observe(batch)

    def conversations(self) -> list[Conversation]:
        return [
            Conversation(
                self.hosts.address(pair[0]),
                self.hosts.address(pair[1]),
                registry.by_id(pair[2]).title,
                requests=counts[_Sort.REQUESTS],
                writes=counts[_Sort.ASKED + Action.WRITE],
                operations={
                    name: count
                    for action, name in OPERATIONS.items()
                    if (count := counts[_Sort.ASKED + action])
                },
                replies=counts[_Sort.REPLIES],
                exceptions=counts[_Sort.EXCEPTIONS],
                io=counts[_Sort.DATAGRAMS],
                unsolicited=counts[_Sort.UNSOLICITED] - counts[_Sort.DATAGRAMS],
            )
            for pair, counts in _sorted(self._pairs, self._counts)
        ]

    def flows(self) -> list[Flow]:
        """The other IP traffic, busiest first."""
        address = self.hosts.address
        flows = [
            Flow(address(client), address(server), service_name(transport, port), packets)
            for (client, server, transport, port), packets in _sorted(
                self._flows, self._flow_packets
            )
        ]
        return sorted(flows, key=lambda flow: -flow.packets)

    def tally(self) -> Tally:
        requests = self._total(_Sort.REQUESTS) - self._total(_Sort.ONE_WAY)
        sides = requests, self._total(_Sort.REPLIES), self._total(_Sort.PAIRED)
        return Tally(self.packets, int(self._faults[Fault.CUT_SHORT]), *sides)

    def skipped(self) -> dict[str, int]:
        unlisted = {
            "messages in conversations too many to list": int(self._counts[NONE, _MESSAGES].sum()),
            "packets in flows too many to list": int(self._flow_packets[NONE]),
        }
        return super().skipped() | {cause: count for cause, count in unlisted.items() if count}


@stream_kernel
def _count_values(spans: Array) -> int:
    total = 0
    for row in range(len(spans)):
        total += spans[row]["count"] if spans[row]["values"] != NONE else 0
    return total


@stream_kernel
def _count(messages: Array, conversations: Array, all_counts: Array) -> None:
    for row in range(len(messages)):
        message, counts = messages[row], all_counts[conversations[row]]
        if not message["inner"]:
            counts[message["role"]] += 1  # The first sorts are the roles.
            counts[_Sort.DATAGRAMS.value] += message["action"] == Action.IO
            counts[_Sort.PAIRED.value] += message["paired"]
            counts[_Sort.ONE_WAY.value] += message["one_way"]
            counts[_Sort.MALFORMED.value] += message["malformed"]
        if message["exception"] != NONE:
            counts[_Sort.EXCEPTIONS.value] += message["services"]
        elif message["role"] == Role.REQUEST:
            counts[_Sort.ASKED.value + message["action"]] += message["services"]


def _sorted(table: KeyTable, counts: Array) -> list[tuple[list[int], Any]]:
    return sorted(zip(table.keys.tolist(), counts[: len(table)].tolist(), strict=True))
