"""What the baseline allows: conversations, functions, address ranges, flows and MACs."""

from functools import cached_property

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import Index, KeyTable, look_up, mix
from loopwarden.base.search import lower_bound
from loopwarden.core.plant import Kind, Plant
from loopwarden.core.tables import NO_PROTOCOL, Access, Action, Fault, Role, Transport, is_flow
from loopwarden.detectors.contract import State
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Protocol
from loopwarden.protocols.ports import service_ports
from loopwarden.windows.timeline import Block

MAX_ENTRIES = 1 << 20  # Of each sort. Only a scan or a flood in the training data comes near it.
# A written value is far out when it misses the learned range by more than that range's width, and
# by more than this share of its size.
_VALUE_SHARE = 0.1
_CHANNEL_BITS = 32  # Leaves a gap between the addresses of one channel and the next.
_SUSPECT_FAULTS = (Fault.WRONG_PROTOCOL, Fault.FRAGMENT, Fault.CONFLICT, Fault.DISPLACED)
_BLIND = 1 << 20  # Added to the subcode of a write that no range would tell from a read.
_ANY_SUBCODE = -2  # In a model that did not tell the subcodes of a function apart.

Columns = tuple[Array, ...]
_WIDTHS = {"pairs": 2, "functions": 6, "channels": 1, "flows": 4, "macs": 2, "oddities": 3}


def is_blind_write(requests: Array) -> Array:
    """Which of them write to a place that is not decoded."""
    return np.asarray((requests["action"] == Action.WRITE.value) & (requests["address"] == NONE))


class View:
    """The rows of a block that each allow-list is about, and their keys."""

    def __init__(self, block: Block, plant: Plant) -> None:
        self.block, self.packets = block, block.batch.packets
        self._plant = plant
        self.clients = np.ascontiguousarray(self.packets["client"])
        self.servers = np.ascontiguousarray(self.packets["server"])
        self.is_industrial = self.packets["protocol"] != NO_PROTOCOL

    def protocol_of(self, packet: int) -> Protocol:
        return registry.by_id(self.packets["protocol"][packet])

    def _ends(self, packets: Array) -> Columns:
        return self.clients[packets], self.servers[packets]

    @cached_property
    def industrial(self) -> Array:
        """The rows of the packets of requests and replies."""
        return np.flatnonzero(self.is_industrial & ~self.packets["is_io"])

    def pairs(self) -> Columns:
        return self._ends(self.industrial)

    @cached_property
    def requests(self) -> Array:
        messages = self.block.batch.messages
        return messages.take(np.flatnonzero(messages["role"] == Role.REQUEST.value))

    def functions(self) -> Columns:
        requests = self.requests
        ends = self._ends(requests["packet"])
        protocols = self.packets["protocol"][requests["packet"]]
        return (
            *ends,
            protocols,
            requests["unit"],
            requests["code"],
            requests["subcode"] + _BLIND * is_blind_write(requests),
        )

    @cached_property
    def asked(self) -> Array:
        """The rows of the spans of requests."""
        return np.flatnonzero(self.block.batch.spans["role"] == Role.REQUEST.value)

    @cached_property
    def asked_spans(self) -> Array:
        return self.block.batch.spans.take(self.asked)

    def channels(self) -> Columns:
        keys = np.empty(len(self.asked_spans), np.int64)
        _channels(self.packets, self.asked_spans, keys)
        return (keys,)

    @cached_property
    def other(self) -> Array:
        """The rows of the other IP packets that have a device at either end."""
        rows = np.flatnonzero(~self.is_industrial)
        rows = rows[is_flow(self.packets[rows])]
        from_device = self._plant.device_table.find(self.clients[rows]) != NONE
        return np.compress(from_device | (self.block.devices[rows] != NONE), rows)

    def flows(self, reverse: bool = False) -> Columns:
        packets = self.packets[self.other]
        if reverse:
            return (
                packets["server"],
                packets["client"],
                packets["transport"],
                packets["client_port"],
            )
        return packets["client"], packets["server"], packets["transport"], packets["server_port"]

    def macs(self) -> Columns:
        senders = np.where(self.packets["from_server"], self.servers, self.clients)
        return senders, self.packets["mac"]

    @cached_property
    def odd(self) -> tuple[Array, Array]:
        """The rows of a device's packets that break a rule, and the faults: none if in content."""
        faults = np.ascontiguousarray(self.packets["fault"])
        is_odd = np.isin(faults, _SUSPECT_FAULTS)
        faults = faults * is_odd
        messages = self.block.batch.messages
        is_odd[messages["packet"][messages["malformed"]]] = True
        rows = np.flatnonzero(is_odd & (self.block.devices != NONE))
        return rows, faults[rows]

    def oddities(self) -> Columns:
        rows, faults = self.odd
        return *self._ends(rows), faults

    @cached_property
    def writes(self) -> Array:
        samples = self.block.samples
        return samples.take(np.flatnonzero(samples["access"] == Access.WRITE.value))


class AllowListLearner:
    """Adds all that it sees to the allow-lists."""

    def __init__(self, plant: Plant, earlier: State | None) -> None:
        self._plant = plant
        self._tables = {name: KeyTable(width, MAX_ENTRIES) for name, width in _WIDTHS.items()}
        self._ranges = KeyTable(2, MAX_ENTRIES)
        self._opened, self._guessed = KeyTable(4, MAX_ENTRIES), KeyTable(5, MAX_ENTRIES)
        self._written = np.full((2, len(plant.tags)), np.nan)  # The lowest and the highest.
        if earlier:
            # In the same order, since the number of a channel is part of its ranges.
            for name, table in (self._tables | {"ranges": self._ranges}).items():
                table.add(*earlier[name].T)
            self._written[:, : earlier["written"].shape[1]] = earlier["written"]

    def observe(self, block: Block) -> None:
        view = View(block, self._plant)
        numbers = {name: table.add(*getattr(view, name)()) for name, table in self._tables.items()}
        others, flows = view.packets[view.other], view.flows()
        is_guess = others["transport"] == Transport.TCP
        is_guess &= (others["server_port"] >= 1024) & ~np.isin(
            others["server_port"], list(service_ports())
        )
        self._opened.add(*(column[others["opening"]] for column in flows))
        self._guessed.add(*(column[is_guess] for column in (*flows, others["client_port"])))
        spans = view.asked_spans
        starts = numbers["channels"] << _CHANNEL_BITS | spans["address"]
        numbers["address ranges"] = self._ranges.add(starts, starts + spans["count"])
        for name, found in numbers.items():
            if NONE in found:
                raise InputError(
                    f"the training data has more than {MAX_ENTRIES:,} different {name}. "
                    "Does it hold a scan or a flood?"
                )
        writes = view.writes[np.isfinite(view.writes["value"])]
        np.fmin.at(self._written[0], writes["tag"], writes["value"])
        np.fmax.at(self._written[1], writes["tag"], writes["value"])

    def finish(self) -> State:
        # Where no handshake was seen, the ports may have had it the wrong way round.
        guessed = self._guessed.keys
        guessed = guessed[self._opened.find(*guessed.T[:4]) == NONE]
        self._tables["flows"].add(*guessed.T[[1, 0, 2, 4]])
        state = {name: table.keys.copy() for name, table in self._tables.items()}
        # Elsewhere on the network, addresses change hands for harmless reasons.
        macs = state["macs"]
        hosts = np.append(state["pairs"], self._plant.device_table.keys)
        state["macs"] = macs[np.isin(macs[:, 0], hosts) & (macs[:, 1] != NONE)]
        state["ranges"] = _merged(self._ranges.keys)
        return state | {"written": self._written, "values": self._values()}

    def _values(self) -> Array:
        """For each tag: the lowest and highest value learned, and the margin around them."""
        profiles, (lowest, highest) = self._plant.profiles, self._written
        is_state = profiles["kind"] == Kind.STATE
        # An interlock that the controller sets and the operator only clears keeps that rule.
        by_writes_alone = (is_state & ~np.isnan(lowest)) | (profiles["sampled"] == 0)
        low = np.where(by_writes_alone, lowest, np.fmin(lowest, profiles["low"]))
        high = np.where(by_writes_alone, highest, np.fmax(highest, profiles["high"]))
        margin = np.maximum(high - low, _VALUE_SHARE * np.maximum(-low, high))
        margin[is_state] = 0
        margin[np.isin(profiles["kind"], (Kind.COUNTER, Kind.IGNORED))] = np.inf
        return np.column_stack([low, high, margin])


def _merged(ranges: Array) -> Array:
    """Sorted `[start, end)` ranges, joined where they touch."""
    if not len(ranges):
        return ranges.copy()
    starts, ends = ranges[np.argsort(ranges[:, 0])].T
    ends = np.maximum.accumulate(ends)
    is_first = np.append(True, starts[1:] > ends[:-1])
    return np.column_stack([starts[is_first], ends[np.roll(is_first, -1)]])


class AllowLists:
    """What was learned, ready for look-ups."""

    def __init__(self, state: State) -> None:
        self.pairs, self.functions = KeyTable.of(state["pairs"]), KeyTable.of(state["functions"])
        self.flows, self.oddities = KeyTable.of(state["flows"]), KeyTable.of(state["oddities"])
        self.macs = KeyTable.of(state["macs"])
        self.values = state["values"]
        self._channels = KeyTable.of(state["channels"])
        starts, ends = state["ranges"].T.copy()
        firsts = np.searchsorted(starts, np.arange(len(self._channels) + 1) << _CHANNEL_BITS)
        self._ranges = firsts, starts, ends

    def is_new_function(self, view: View) -> Array:
        *columns, subcodes = view.functions()
        is_new: Array = self.functions.find(*columns, subcodes) == NONE
        others = [each[is_new] for each in (*columns, np.full(len(subcodes), _ANY_SUBCODE))]
        is_new[is_new] = self.functions.find(*others) == NONE
        return is_new

    def uncovered(self, view: View) -> Array:
        """The rows of the spans of requests of which the client never used all in that way."""
        spans = view.block.batch.spans
        is_new = np.zeros(len(spans), bool)
        _find_new(view.packets, spans, self._channels.index, self._ranges, is_new)
        return np.flatnonzero(is_new)


@stream_kernel
def _pair(packet: Row) -> int:
    return mix(mix(0, packet["client"]), packet["server"])


@stream_kernel
def _channel(pair: int, span: Row) -> int:
    """A digest of who does what in which area."""
    return int(pair ^ (np.int64(span["space"]) << 1 | span["access"]) << 56 ^ span["area"])


@stream_kernel
def _channels(packets: Array, spans: Array, keys: Array) -> None:
    for row in range(len(spans)):
        keys[row] = _channel(_pair(packets[spans[row]["packet"]]), spans[row])


@stream_kernel
def _find_new(
    packets: Array, spans: Array, channels: Index, ranges: tuple[Array, Array, Array], is_new: Array
) -> None:
    firsts, starts, ends = ranges
    packet = pair = NONE
    for row in range(len(spans)):
        span = spans[row]
        if span["role"] != Role.REQUEST:
            continue
        if span["packet"] != packet:
            packet, pair = span["packet"], _pair(packets[span["packet"]])
        channel = look_up(channels, _channel(pair, span))
        is_new[row] = True
        if channel != NONE:
            start, first = channel << _CHANNEL_BITS | span["address"], firsts[channel]
            within = first + lower_bound(starts[first + 1 : firsts[channel + 1]], start + 1)
            is_new[row] = start < starts[within] or ends[within] < start + span["count"]
