"""Which end of a flow is its server, and which protocol it speaks.

The ports tell for most flows. Where a handshake says otherwise, or both ports are well known, the
flow is remembered: by its handshake, or else by the protocol whose messages it carries.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix
from loopwarden.base.search import lower_bound
from loopwarden.capture.fields import ACK, SYN
from loopwarden.core.tables import NO_PROTOCOL, Transport
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Protocol
from loopwarden.protocols.ports import service_ports

# How strongly a port suggests that its owner is the server.
_ANY_PORT, _SERVICE_PORT, _INDUSTRIAL_PORT = 0, 1, 2
_PORT = np.dtype([("rank", "u1"), ("protocol", "u1"), ("on_tcp", "?"), ("on_udp", "?")])
_LONGEST_PATTERN, _PORTS, _FLOWS = 32, 1 << 16, 1 << 16
_SIGNATURE = np.dtype(
    [("protocol", "i8"), ("port", "i8"), ("size", "i8"), ("octets", "i2", _LONGEST_PATTERN)]
)


class Ends(NamedTuple):
    """All that tells the ends of flows apart."""

    ports: Array
    signatures: Array  # Those of I/O have a port, and those of messages have NONE.
    devices: Array  # The keys of the hosts that are known to be servers, in order.
    flows: Array  # Digests of those that are remembered, each in the place that it hashes to.
    is_client_port: Array  # Of any such flow, so that no other is looked up.

    @classmethod
    def new(cls, protocols: Sequence[Protocol], devices: Iterable[int]) -> "Ends":
        signatures = [
            _signature(each.id, *own)
            for each in protocols
            for own in (*each.io_signatures, *((NONE, pattern) for pattern in each.signatures))
        ]
        return cls(
            np.zeros(_PORTS, _PORT),
            np.array(signatures, _SIGNATURE),
            np.array(sorted(devices), np.int64),
            np.zeros(_FLOWS, np.int64),
            np.zeros(_PORTS, bool),
        )

    def assign(self, ports: Iterable[tuple[str, int]]) -> None:
        """Give these ports, and no others, to the protocols named with them."""
        self.ports[:] = _ANY_PORT, NO_PROTOCOL, False, False
        self.ports["rank"][list(service_ports())] = _SERVICE_PORT
        for name, port in ports:
            protocol = registry.by_name(name)
            on_tcp, on_udp = (
                each in protocol.transports for each in (Transport.TCP, Transport.UDP)
            )
            self.ports[port] = _INDUSTRIAL_PORT, protocol.id, on_tcp, on_udp


def _signature(protocol: int, port: int, pattern: str) -> tuple[object, ...]:
    octets = [NONE if pair == ".." else int(pair, 16) for pair in re.findall(r"\S\S", pattern)]
    return protocol, port, len(octets), octets + [NONE] * (_LONGEST_PATTERN - len(octets))


@stream_kernel
def is_device(ends: Ends, host: int) -> bool:
    place = lower_bound(ends.devices, host)
    return bool(place < len(ends.devices) and ends.devices[place] == host)


@stream_kernel
def is_from_server(headers: Row, data: Array, ends: Ends) -> bool:
    source, destination = headers["source_port"], headers["destination_port"]
    ranks = ends.ports[source]["rank"], ends.ports[destination]["rank"]
    by_ports = bool(ranks[0] > ranks[1] if ranks[0] != ranks[1] else source < destination)
    is_doubtful = ranks[0] + ranks[1] > _INDUSTRIAL_PORT and source != destination
    if headers["flags"] & SYN:
        from_server = bool(headers["flags"] & ACK)
        if source != destination:
            _settle(headers, from_server, is_doubtful or from_server != by_ports, ends)
        return from_server
    if is_doubtful or ends.is_client_port[source] or ends.is_client_port[destination]:
        payload = data[headers["start"] : headers["end"]]
        return _by_flow(headers, payload, by_ports, is_doubtful, ends)
    return by_ports


@stream_kernel
def _by_flow(headers: Row, payload: Array, by_ports: bool, is_doubtful: bool, ends: Ends) -> bool:
    """A device's own messages are always decoded, so that a forged handshake can hide none."""
    source, destination = (
        ends.ports[headers["source_port"]],
        ends.ports[headers["destination_port"]],
    )
    for from_server in (by_ports, not by_ports):
        protocol = (source if from_server else destination)["protocol"]
        if source["protocol"] != destination["protocol"] and _is_message(payload, protocol, ends):
            _settle(headers, from_server, is_doubtful, ends)
            return from_server
    is_industrial = (source if by_ports else destination)["rank"] == _INDUSTRIAL_PORT
    has_one = is_industrial and source["rank"] != destination["rank"]
    if has_one and is_device(ends, headers["source"] if by_ports else headers["destination"]):
        return by_ports
    for from_server in (True, False):
        digest = _digest(headers, from_server)
        if ends.flows[digest & _FLOWS - 1] == digest:
            return from_server
    return by_ports != (is_doubtful and has_one)


@stream_kernel
def _digest(headers: Row, from_server: bool) -> int:
    source = mix(mix(0, headers["source"]), headers["source_port"])
    destination = mix(mix(0, headers["destination"]), headers["destination_port"])
    client, server = (destination, source) if from_server else (source, destination)
    return mix(mix(headers["transport"], client), server)


@stream_kernel
def _settle(headers: Row, from_server: bool, is_remembered: bool, ends: Ends) -> None:
    client_port = headers["destination_port"] if from_server else headers["source_port"]
    server_port = headers["source_port"] if from_server else headers["destination_port"]
    if ends.is_client_port[server_port]:
        reverse = _digest(headers, not from_server)
        if ends.flows[reverse & _FLOWS - 1] == reverse:
            ends.flows[reverse & _FLOWS - 1] = 0
    if is_remembered:
        digest = _digest(headers, from_server)
        ends.flows[digest & _FLOWS - 1], ends.is_client_port[client_port] = digest, True


@stream_kernel
def _is_message(payload: Array, protocol: int, ends: Ends) -> bool:
    for row in range(len(ends.signatures)):
        signature = ends.signatures[row]
        is_own = signature["protocol"] == protocol and signature["port"] == NONE
        if is_own and _matches(payload, signature):
            return True
    return False


@stream_kernel
def io_protocol(headers: Row, payload: Array, ends: Ends) -> int:
    """The protocol of whose I/O streams a datagram is one, if it is."""
    for row in range(len(ends.signatures)):
        signature = ends.signatures[row]
        has_port = signature["port"] in (headers["source_port"], headers["destination_port"])
        if has_port and _matches(payload, signature):
            return int(signature["protocol"])
    return NO_PROTOCOL


@stream_kernel
def _matches(payload: Array, signature: Row) -> bool:
    if len(payload) < signature["size"]:
        return False
    for offset in range(signature["size"]):
        wanted = signature["octets"][offset]
        if wanted != NONE and wanted != payload[offset]:
            return False
    return True
