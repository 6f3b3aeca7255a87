"""The hosts that talk to controllers, such as HMIs: who scans them, and whom they call outside.

They are ordinary computers, whose other traffic changes from day to day. So nothing else of it is
a finding.
"""

from collections.abc import Iterator
from ipaddress import ip_network

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.core.plant import Plant
from loopwarden.core.tables import NO_PROTOCOL, is_flow
from loopwarden.detectors.baseline.reporter import Ledger, Reporter
from loopwarden.detectors.contract import State
from loopwarden.protocols.ports import service_name
from loopwarden.windows.timeline import Block

SCAN_PROBES = 20  # A client that is only newly set up tries fewer different things than this.
_MOST_ENTRIES, _CHANGING_PORTS, _SITE_BITS = 1 << 16, 5, 16
# Private, shared, local and multicast addresses, which are not on the internet (RFC 6890).
_INSIDE = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 "
    "224.0.0.0/3"
)
_EDGES = np.array(
    [[int(net[0]), int(net[-1]) + 1] for net in map(ip_network, _INSIDE.split())]
).ravel()


def is_outside(hosts: Array, plant: Plant) -> Array:
    """Of IPv4 alone. A plant that uses public addresses itself has their /16 inside."""
    own = [
        plant.hosts.key(each) >> _SITE_BITS for each in (*plant.devices, *plant.description.clients)
    ]
    is_public = (np.searchsorted(_EDGES, hosts, "right") % 2 == 0) & (hosts < _EDGES[-1])
    return np.asarray(is_public & ~np.isin(hosts >> _SITE_BITS, own))


def _traffic(block: Block, watched: Array, plant: Plant) -> tuple[Array, Array]:
    """The rows of the connections that are opened to watched hosts, and of their calls outside."""
    packets = block.batch.packets
    rows = np.flatnonzero((packets["protocol"] == NO_PROTOCOL) & (block.devices == NONE))
    if not len(rows):
        return rows, rows
    own = packets[rows]
    calls = rows[np.isin(own["client"], watched) & ~own["from_server"] & is_flow(own)]
    openings = rows[own["opening"] & np.isin(own["server"], watched)]
    return openings, calls[is_outside(packets["server"][calls], plant)]


def _columns(packets: Array, *names: str) -> list[Array]:
    return [packets[name] for name in names]


_OPENING, _CALL = ("client", "server", "server_port"), ("client", "transport", "server_port")


class ClientsLearner:
    """Notes the ports that are opened on each client, and the services that it calls outside."""

    def __init__(self, plant: Plant, earlier: State | None) -> None:
        self._plant = plant
        clients = set(plant.description.clients) - set(plant.devices)
        self._watched = np.array(sorted(map(plant.hosts.key, clients)), np.int64)
        self._openings, self._calls = KeyTable(3, _MOST_ENTRIES), KeyTable(3, _MOST_ENTRIES)
        if earlier:
            self._openings.add(*earlier["openings"].T)
            self._calls.add(*earlier["calls"].T)

    def observe(self, block: Block) -> None:
        openings, calls = _traffic(block, self._watched, self._plant)
        self._openings.add(*_columns(block.batch.packets[openings], *_OPENING))
        self._calls.add(*_columns(block.batch.packets[calls], *_CALL))
        # Without its handshake, a call may have been taken for one from outside.
        packets = block.batch.packets
        packets = packets[
            np.flatnonzero((packets["protocol"] == NO_PROTOCOL) & packets["from_server"])
        ]
        packets = packets[
            np.isin(packets["server"], self._watched) & is_outside(packets["client"], self._plant)
        ]
        self._calls.add(*_columns(packets, "server", "transport", "client_port"))

    def finish(self) -> State:
        tables = {"openings": self._openings.keys.copy(), "calls": self._calls.keys.copy()}
        return tables | {"watched": self._watched}


class ClientScorer:
    """Reports a scan of a client, and a client's first call of a service outside."""

    def __init__(self, plant: Plant, state: State, reporter: Reporter) -> None:
        self._plant, self._reporter, self._watched = plant, reporter, state["watched"]
        self._openings, self._calls = KeyTable.of(state["openings"]), KeyTable.of(state["calls"])
        pairs, ports = np.unique(state["openings"][:, :2], axis=0, return_counts=True)
        self._changing = KeyTable.of(pairs[ports > _CHANGING_PORTS])
        self._probes = Ledger(3, 1 << 14, plant.window)

    def score(self, block: Block) -> Iterator[Finding]:
        openings, calls = _traffic(block, self._watched, self._plant)
        if len(openings):
            yield from self._scans(block, openings)
        if len(calls):
            packets = block.batch.packets[calls]
            is_new = self._calls.find(*_columns(packets, *_CALL)) == NONE
            is_first = ~np.isin(packets["client"], self._calls.keys[:, 0])
            yield from self._new_calls(block, calls[is_new & is_first], Severity.HIGH)
            # Other traffic from a host that is on the internet anyway is mostly its own business.
            is_notable = is_new & ~is_first & packets["opening"]
            yield from self._new_calls(block, calls[is_notable], Severity.MEDIUM)

    def _scans(self, block: Block, rows: Array) -> Iterator[Finding]:
        columns = _columns(block.batch.packets[rows], *_OPENING)
        is_new = (self._openings.find(*columns) == NONE) & (
            self._changing.find(*columns[:2]) == NONE
        )
        stamps, columns = block.stamps[rows[is_new]], [each[is_new] for each in columns]
        tried = self._probes.tried(stamps, *columns)
        is_scan = tried >= SCAN_PROBES
        clients, servers, counts = columns[0][is_scan], columns[1][is_scan], tried[is_scan]

        def explain(row: int) -> Explanation:
            client, server = map(self._reporter.label, (clients[row], servers[row]))
            return Explanation(
                f"{client} appears to scan {server}: it has tried {counts[row]:,} ports of the "
                "plant's computers that it never used in training"
            )

        return self._reporter.findings(
            "scan", Severity.HIGH, stamps[is_scan], (clients, servers, 0), explain, counts,
            name=lambda row, server: f"ports of {server}", variant="clients",
        )  # fmt: skip

    def _new_calls(self, block: Block, rows: Array, severity: Severity) -> Iterator[Finding]:
        packets = block.batch.packets[rows]
        habit = (
            "never talked to the internet"
            if severity == Severity.HIGH
            else "never called that port"
        )

        def name(row: int, server: str) -> str:
            service = service_name(packets[row]["transport"], packets[row]["server_port"])
            return f"{service} to {server}"

        def explain(row: int) -> Explanation:
            client, server = map(
                self._reporter.label, (packets[row]["client"], packets[row]["server"])
            )
            return Explanation(
                f"{client} sent {name(row, server)}, outside the plant; in training it {habit}"
            )

        services = packets["transport"].astype(np.int64) << 16 | packets["server_port"]
        subject = packets["client"], packets["server"], services
        return self._reporter.findings(
            "new_flow", severity, block.stamps[rows], subject,
            explain, name=name, variant=f"outside, {severity}",
        )  # fmt: skip
