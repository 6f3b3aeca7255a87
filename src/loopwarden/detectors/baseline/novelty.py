"""Packets, requests and written values that training never showed. Each alerts at once."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.text import listed, number
from loopwarden.core.hosts import mac_text
from loopwarden.core.incidents import Explanation, Finding, Severity, accepted_limit
from loopwarden.core.plant import RANGE_SIDES, Plant
from loopwarden.core.tables import Access, Action, Fault, Transport
from loopwarden.core.vocabulary import OPERATIONS
from loopwarden.detectors.baseline.allow_lists import AllowLists, Columns, View, is_blind_write
from loopwarden.detectors.baseline.clients import SCAN_PROBES, is_outside
from loopwarden.detectors.baseline.reporter import Ledger, Reporter
from loopwarden.protocols import registry
from loopwarden.protocols.ports import service_name
from loopwarden.tags.values import first_values
from loopwarden.windows.timeline import Block

_REMOTE_ACCESS = 22, 23, 3389, 5900
_PROBES_KEPT = 1 << 14
_NAMED_TAGS = 8
_PACKING = (1 << 17) + 1  # Odd, so that the keys of paths lose no bits when products wrap round.

_DANGERS = {
    Action.RESTART: "told {server} to restart its communications",
    Action.LISTEN_ONLY: "told {server} to stop answering (listen-only mode)",
    Action.STOP: "sent a controller stop to {server}, which halts its program",
    Action.RESET: "told {server} to reset itself",
    Action.MODE_CHANGE: "sent a mode change to {server}",
    Action.DOWNLOAD: "changed the program of {server}, by a program download or an online edit",
    Action.FIRMWARE: "sent a firmware update to {server}",
    Action.NETWORK: "changed the network settings of {server}",
}
_IS_DANGER = np.isin(np.arange(256), list(_DANGERS))
# Some clients do these whenever they connect, so they are findings only where training had none.
_INQUIRIES = {
    Action.UPLOAD: (Severity.HIGH, "made a program upload from {server}"),
    Action.LIST_TAGS: (Severity.HIGH, "made a tag listing of {server}"),
    Action.IDENTIFY: (Severity.MEDIUM, "asked {server} for its identity, as an identity scan does"),
}
_ODDITIES = {
    Fault.NONE: "a malformed {protocol} message",
    Fault.WRONG_PROTOCOL: "something other than {protocol} on the {protocol} port",
    Fault.FRAGMENT: "IP fragments, which can hide an attack",
    Fault.CONFLICT: "two different versions of the same TCP data, as injection causes",
    Fault.DISPLACED: "segments that broke off an unfinished request, as is done to hide one",
}
_CONCEALMENTS = Fault.CONFLICT, Fault.DISPLACED


class Novelty:
    """Reports whatever is on none of the allow-lists."""

    def __init__(self, plant: Plant, allowed: AllowLists, reporter: Reporter) -> None:
        self._plant, self._allowed, self._reporter = plant, allowed, reporter
        self._probes: dict[str, Ledger] = {}

    def score(self, block: Block) -> Iterator[Finding]:
        view = View(block, self._plant)
        is_stranger = np.zeros(len(view.packets), bool)
        is_stranger[view.industrial] = self._allowed.pairs.find(*view.pairs()) == NONE
        yield from self._connections(view, is_stranger)
        yield from self._functions(view, is_stranger)
        yield from self._ranges(view, is_stranger)
        yield from self._values(view)
        yield from self._macs(view)
        yield from self._oddities(view)

    def _report(
        self,
        view: View,
        packets: Array,
        kind: str,
        severity: Severity,
        details: Array | int,
        deed: Callable[[int, str], str | Explanation],
        scores: Array | None = None,
        **options: Any,
    ) -> Iterator[Finding]:
        """`deed` says what the client of one of `packets` did to its server, given its label.

        `options` are those of `Reporter.findings`.
        """
        clients, servers = view.clients[packets], view.servers[packets]

        def explain(row: int) -> Explanation:
            client, server = map(self._reporter.label, (clients[row], servers[row]))
            told = deed(row, server)
            told = Explanation(told) if isinstance(told, str) else told
            return replace(told, sentence=f"{client} {told.sentence}")

        stamps, subject = view.block.stamps[packets], (clients, servers, details)
        return self._reporter.findings(kind, severity, stamps, subject, explain, scores, **options)

    def _connections(self, view: View, is_stranger: Array) -> Iterator[Finding]:
        strangers = np.flatnonzero(is_stranger)
        to_device = view.block.devices[strangers] != NONE
        for rows, kind, severity, deed in (
            (strangers[to_device], "new_client", Severity.HIGH,
             "is a new client of {server}: it never spoke {protocol} to it in training"),
            (strangers[~to_device], "new_server", Severity.MEDIUM,
             "tried {protocol} on {server}, a new server: it served none in training"),
        ):  # fmt: skip
            yield from self._report(view, rows, kind, severity, 0, _always(view, rows, deed))

        # Without its SYN, which end of a flow is the server is only a guess.
        is_known = self._allowed.flows.find(*view.flows(reverse=True)) != NONE
        is_known &= ~view.packets["opening"][view.other]
        is_known |= self._allowed.flows.find(*view.flows()) != NONE
        rows = view.other[~is_known]
        packets = view.packets[rows]
        is_tcp = packets["transport"] == Transport.TCP
        calls = self._plant.device_table.find(packets["client"]) != NONE
        is_grave = is_tcp & (calls | np.isin(packets["server_port"], _REMOTE_ACCESS))
        if calls.any():
            is_grave |= calls & is_outside(packets["server"], self._plant)
        yield from self._flows(view, rows[~is_grave], Severity.MEDIUM)
        yield from self._flows(view, rows[is_grave], Severity.HIGH)

        rows = np.union1d(rows, strangers)
        rows = rows[~view.packets["from_server"][rows]]
        yield from self._scans(view, rows, (view.packets["server_port"][rows],), "hosts or ports")

    def _flows(self, view: View, rows: Array, severity: Severity) -> Iterator[Finding]:
        transports, ports = view.packets["transport"][rows], view.packets["server_port"][rows]
        return self._report(
            view, rows, "new_flow", severity, _packed(transports, ports),
            lambda row, server: f"sent {service_name(transports[row], ports[row])} traffic "
            f"to {server}, a flow that training never showed",
            name=lambda row, server: f"{service_name(transports[row], ports[row])} to {server}",
            variant=str(severity),
        )  # fmt: skip

    def _functions(self, view: View, is_stranger: Array) -> Iterator[Finding]:
        requests = view.requests
        is_new = self._allowed.is_new_function(view)
        # Training may have begun after a client connected.
        is_new &= (requests["action"] != Action.CONNECT.value) & (
            requests["action"] != Action.BUNDLE.value
        )
        # A reply that confirms an operation is evidence of it, if its request was not seen.
        messages = view.block.batch.messages
        dangers = messages[_IS_DANGER[messages["action"]]]
        dangers = dangers[~dangers["paired"] & (dangers["exception"] == NONE)]
        is_new &= ~_IS_DANGER[requests["action"]]
        for action, deed in _DANGERS.items():
            packets = dangers["packet"][dangers["action"] == action.value]
            yield from self._operations(view, packets, action, Severity.CRITICAL, deed)
        new = requests[is_new]
        for action, (severity, deed) in _INQUIRIES.items():
            packets = new["packet"][new["action"] == action.value]
            deed += ", which it never did in training"
            yield from self._operations(view, packets, action, severity, deed)
        probes = new["unit"], new["code"], new["subcode"]
        yield from self._scans(view, new["packet"], probes, "functions or units")

        new = new[~np.isin(new["action"], list(_INQUIRIES))]
        is_write = new["action"] == Action.WRITE
        of_stranger = is_stranger[new["packet"]]
        yield from self._new_functions(view, new[~is_write], Severity.MEDIUM)
        # A stranger's writes are reported with their addresses, where they have any.
        is_write &= ~of_stranger | (new["address"] == NONE)
        yield from self._new_functions(view, new[is_write], Severity.HIGH)

    def _new_functions(self, view: View, new: Array, severity: Severity) -> Iterator[Finding]:
        def request(row: int, server: str) -> str:
            words = view.protocol_of(new["packet"][row]).describe_request(new[row], server)
            return f"a write by {words}" if is_blind[row] else words

        is_blind = is_blind_write(new)

        def deed(row: int, server: str) -> str:
            return f"sent {request(row, server)}, which it never did in training"

        details = _packed(new["unit"], new["code"], new["subcode"], is_blind)
        return self._report(
            view,
            new["packet"],
            "new_function",
            severity,
            details,
            deed,
            name=request,
            variant=str(severity),
        )

    def _operations(
        self, view: View, packets: Array, action: Action, severity: Severity, deed: str
    ) -> Iterator[Finding]:
        kind = OPERATIONS[action]
        packets = self._unless_allowed(view, packets, kind)
        return self._report(view, packets, kind, severity, 0, _always(view, packets, deed))

    def _unless_allowed(self, view: View, packets: Array, kind: str) -> Array:
        for allowance in self._plant.description.allowances:
            if allowance.operation == kind:
                applies = np.ones(len(packets), bool)
                for address, hosts in (
                    (allowance.client, view.clients),
                    (allowance.server, view.servers),
                ):
                    if address:
                        applies &= hosts[packets] == self._plant.hosts.key(address)
                packets = packets[~applies]
        return packets

    def _ranges(self, view: View, is_stranger: Array) -> Iterator[Finding]:
        rows = self._allowed.uncovered(view)
        spans = view.block.batch.spans[rows]
        if not len(spans):
            return
        yield from self._walks(view, spans[spans["access"] == Access.READ.value])
        probes = spans["area"], spans["space"], spans["address"]
        yield from self._scans(view, spans["packet"], probes, "address ranges")
        is_write, of_stranger = spans["access"] == Access.WRITE, is_stranger[spans["packet"]]
        yield from self._spans(view, rows[~is_write], "new_range", Severity.MEDIUM)
        yield from self._spans(view, rows[is_write & ~of_stranger], "new_write", Severity.HIGH)
        yield from self._spans(view, rows[is_write & of_stranger], "rogue_write", Severity.CRITICAL)

    def _walks(self, view: View, reads: Array) -> Iterator[Finding]:
        """An inquiry can also be made by reading many things of one sort, with any request."""
        for protocol in registry.protocols():
            own = reads[view.packets["protocol"][reads["packet"]] == protocol.id]
            for walk in protocol.walks:
                spans = own[protocol.is_step(walk, view.block.batch, own)]
                counts = self._tried(view, spans["packet"], (spans["area"],), walk.things)
                severity, deed = _INQUIRIES[walk.action]
                deed += (
                    f": it read {walk.least} or more {walk.things} that it never read in training"
                )
                packets = spans["packet"][counts >= walk.least]
                yield from self._operations(view, packets, walk.action, severity, deed)

    def _spans(self, view: View, rows: Array, kind: str, severity: Severity) -> Iterator[Finding]:
        spans = view.block.batch.spans[rows]
        # Where no tag has a range, the size of what is written is all that a rule can hold to.
        is_untagged = ~np.isin(spans["packet"], view.writes["record"])
        sizes = np.zeros(len(rows), np.int64)
        has_size = is_untagged & (spans["values"] != NONE) & (spans["count"] == 1)
        sizes[has_size] = _size_classes(first_values(view.block.batch, rows[has_size]))

        def where(row: int, server: str) -> str:
            protocol = view.protocol_of(spans[row]["packet"])
            place = f"{protocol.describe_span(view.block.batch, spans[row])} of {server}"
            return f"{_size_text(int(sizes[row]))} to {place}" if has_size[row] else place

        def deed(row: int, server: str) -> Explanation:
            if spans[row]["access"] == Access.WRITE:
                return self._write(view, int(rows[row]), server)
            return Explanation(f"read {where(row, server)}, which it never read in training")

        details = _packed(spans["area"], spans["space"], spans["address"], spans["count"], sizes)
        return self._report(view, spans["packet"], kind, severity, details, deed, name=where)

    def _write(self, view: View, row: int, server: str) -> Explanation:
        batch, span = view.block.batch, view.block.batch.spans[row]
        protocol, tags = view.protocol_of(span["packet"]), view.block.tag_map.tags_in(batch, row)
        names = tuple(self._plant.tags[tag].name for tag in tags[:_NAMED_TAGS])
        what = f"to {protocol.describe_span(batch, span)}"
        if span["values"] != NONE and span["count"] == 1:
            what = f"{number(first_values(batch, np.array([row]))[0])} {what}"
        named = f" ({listed(names, most=3)})" if names else ""
        if on_wire := protocol.name_in_span(batch, span):
            plain = f"{self._plant.hosts.address(view.servers[span['packet']])}/{on_wire}"
            names = names or (plain,)
            named = "" if names[0].lower().startswith(plain.lower()) else named
        sentence = f"wrote {what} of {server}{named}, where it never wrote in training"
        return Explanation(sentence, names)

    def _values(self, view: View) -> Iterator[Finding]:
        low, high, margin = self._allowed.values[view.writes["tag"]].T
        values = view.writes["value"]
        miss = np.where(np.isnan(values), np.inf, np.maximum(low - values, values - high))
        rows = np.flatnonzero(miss > margin)
        writes, low, high, miss = view.writes[rows], low[rows], high[rows], miss[rows]
        tags, values = self._plant.tags, values[rows]
        sides = (values > high).astype(np.int64) - (values < low)
        extents = np.where(sides, sides * values, np.inf)

        def name(row: int, server: str) -> str:
            side = RANGE_SIDES[int(sides[row] > 0)] if sides[row] else " to what is no number"
            return tags[int(writes["tag"][row])].name + side

        def deed(row: int, server: str) -> Explanation:
            tag, limit = tags[writes["tag"][row]], accepted_limit(extents[row], miss[row])
            return Explanation(
                f"wrote {tag.show(values[row])} to {tag.name}; "
                f"in training it was {tag.show_range(low[row], high[row])}",
                (tag.name,),
                tag.show_limit(sides[row], limit) if sides[row] else "",
            )

        details = _packed(writes["tag"], sides)
        return self._report(
            view,
            writes["record"],
            "unusual_value",
            Severity.HIGH,
            details,
            deed,
            miss,
            name=name,
            extents=extents,
        )

    def _macs(self, view: View) -> Iterator[Finding]:
        known = self._allowed.macs
        senders, macs = view.macs()
        rows = np.flatnonzero(known.find(senders, macs) == NONE)
        rows = rows[np.isin(senders[rows], known.keys[:, 0]) & (macs[rows] != NONE)]
        senders, macs = senders[rows], macs[rows]

        def explain(row: int) -> Explanation:
            usual = [mac_text(mac) for mac in known.keys[known.keys[:, 0] == senders[row], 1]]
            return Explanation(
                f"{self._reporter.label(senders[row])} appeared on a new MAC address, "
                f"{mac_text(macs[row])}; in training it was on {listed(usual)}"
            )

        stamps = view.block.stamps[rows]
        return self._reporter.findings(
            "new_mac",
            Severity.HIGH,
            stamps,
            (senders, senders, macs),
            explain,
            name=lambda row, server: mac_text(macs[row]),
        )

    def _oddities(self, view: View) -> Iterator[Finding]:
        rows, faults = view.odd
        is_new = self._allowed.oddities.find(*view.oddities()) == NONE
        hides = np.isin(faults, _CONCEALMENTS)
        for own, severity in (is_new & ~hides, Severity.MEDIUM), (is_new & hides, Severity.HIGH):
            yield from self._odd_packets(view, rows[own], faults[own], severity)

    def _odd_packets(
        self, view: View, rows: Array, faults: Array, severity: Severity
    ) -> Iterator[Finding]:
        def oddity(row: int) -> str:
            return _always(view, rows, _ODDITIES[Fault(faults[row])])(row, "")

        return self._report(
            view, rows, "malformed", severity, faults,
            lambda row, server: f"and {server} exchanged {oddity(row)}",
            name=lambda row, server: f"{oddity(row).partition(',')[0]} with {server}",
            variant=str(severity),
        )  # fmt: skip

    def _tried(self, view: View, packets: Array, probes: Columns, what: str) -> Array:
        """For each probe, how many different ones its client had tried by the first like it."""
        ledger = self._probes.setdefault(what, Ledger(3, _PROBES_KEPT, self._plant.window))
        columns = view.clients[packets], view.servers[packets], _packed(*probes)
        return ledger.tried(view.block.stamps[packets], *columns)

    def _scans(self, view: View, packets: Array, probes: Columns, what: str) -> Iterator[Finding]:
        """Clients that try many different new things."""
        tried = self._tried(view, packets, probes, what)
        is_scan = tried >= SCAN_PROBES
        counts = tried[is_scan]
        return self._report(
            view, packets[is_scan], "scan", Severity.HIGH, 0,
            lambda row, server: f"appears to scan {server}: it has tried {counts[row]:,} {what} "
            "that it never used in training",
            counts, name=lambda row, server: f"{what} of {server}", variant=what,
        )  # fmt: skip


def _always(view: View, packets: Array, deed: str) -> Callable[[int, str], str]:
    def told(row: int, server: str) -> str:
        has_protocol = view.is_industrial[packets[row]]
        title = view.protocol_of(packets[row]).title if has_protocol else ""
        return deed.format(server=server, protocol=title)

    return told


def _size_classes(values: Array) -> Array:
    """0 for 0, and otherwise the signed number of the power of four that a value is below."""
    powers = np.log2(np.fmax(np.abs(np.nan_to_num(values, nan=1e300)), 0.25)) // 2 + 1
    return np.asarray(np.where(values < 0, -1, 1) * np.clip(powers, values != 0, 512), np.int64)


def _size_text(size: int) -> str:
    """
    >>> [_size_text(each) for each in _size_classes(np.array([0, 1, 810]))]
    ['0', 'values between 0 and 4', 'values between 256 and 1024']
    """
    low, high = (np.sign(size) * 4.0 ** min(power, 511) for power in (abs(size) - 1, abs(size)))
    return (
        f"values between {number(low) if abs(size) > 1 else 0} and {number(high)}" if size else "0"
    )


def _packed(*columns: Array) -> Array:
    """One number for several columns. Three of 16-bit numbers or NONE never share it."""
    packed = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        packed = packed * _PACKING + column.astype(np.int64) + 1
    return packed
