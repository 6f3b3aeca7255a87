"""Finds the further ports on which a protocol is spoken, by a request and the reply to it."""

from collections.abc import Iterable

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.keys import ordinals
from loopwarden.core.tables import NO_PROTOCOL, Transport
from loopwarden.protocols import registry

_REPLIES_TRIED = 8  # On each port. If none is recognised, that port is another service's.
_LEAST_BYTES, _MOST_PORTS = 8, 64


class Recogniser:
    """Looks at the first exchanges on each port that no protocol has."""

    def __init__(self, protocols: Iterable[str]) -> None:
        self._protocols = list(map(registry.by_name, protocols))
        self._tries = np.zeros(1 << 16, np.int64)
        self._requests: dict[tuple[int, ...], bytes] = {}  # The latest of each flow.
        self.found: list[tuple[str, int]] = []

    def observe(self, packets: Array, segments: Array, data: Array) -> bool:
        """Whether it has found another port."""
        rows, before = np.flatnonzero(packets["protocol"] == NO_PROTOCOL), len(self.found)
        rows = rows[np.isin(packets["transport"][rows], (Transport.TCP, Transport.UDP))]
        ports = packets["server_port"][rows]
        is_open = (segments["size"][rows] >= _LEAST_BYTES) & (self._tries[ports] < _REPLIES_TRIED)
        rows, ports = rows[is_open], ports[is_open]
        # A port that never replies must not cost a look at each of its packets.
        rows = rows[ordinals(ports) <= 4 * _REPLIES_TRIED]
        for packet, segment in zip(packets[rows], segments[rows], strict=True):
            flow = packet[["client", "client_port", "server", "server_port"]].tolist()
            payload = data[segment["start"] : segment["start"] + segment["size"]].tobytes()
            if not packet["from_server"]:
                self._requests[flow] = payload
            elif request := self._requests.pop(flow, None):
                self._try(flow[-1], request, payload)
        self._requests = dict(list(self._requests.items())[-_MOST_PORTS:])
        return len(self.found) > before

    def _try(self, port: int, request: bytes, reply: bytes) -> None:
        self._tries[port] += 1
        for protocol in self._protocols:
            is_new = len(self.found) < _MOST_PORTS and (protocol.name, port) not in self.found
            if is_new and protocol.is_exchange(request, reply):
                self.found.append((protocol.name, port))
