"""A first look at a capture: which values there are, how often they are read, how they move."""

import math
from dataclasses import dataclass

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import KeyTable
from loopwarden.base.search import lower_bound
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import MAX_DEVICES, MAX_TAGS, IoStream
from loopwarden.core.tables import TYPE_BYTES, Batch, Quality, Transport
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Directory, Encoding, Place, Protocol, Space
from loopwarden.tags.movement import (
    MOVEMENT,
    WORD_RANGE,
    is_likely_float,
    observe_access,
    observe_word,
)
from loopwarden.tags.opaque import BYTE, observe_bytes
from loopwarden.tags.values import as_float32

HIGH_FIRST, LOW_FIRST = 0, 1
MAX_BYTES = 2 * MAX_TAGS  # In structures and I/O. What is noted of each takes 600 bytes.
_ADDRESS_BITS = 32  # The key of a register or a byte is its area's number, then its address.

# Also for typed points, whose word is a digest of their bytes.
REGISTER = np.dtype(
    [
        *MOVEMENT,
        ("type", "i8"),  # A point's, as it was last sent.
        # The rest is about this register together with the next. Pairs are by word order.
        ("together", "i8"),  # How often one message carried both.
        ("apart", "i8"),  # How often it carried only one of them.
        ("implausible", "i8", 2),  # How often they made no likely float.
        ("real", "f8", 2),
        ("roughness", "f8", 2),  # How far that float moved.
        ("carries", "i8", 2),  # How often the low word wrapped while the high one rose by one.
        ("high_steps", "i8", 2),  # How often the high word changed in any other way.
    ]
)


@dataclass(frozen=True)
class Area:
    """The addresses that were seen with a value in one unit, path or stream of one space."""

    server: int
    key: int
    protocol: Protocol
    space: Space
    place: Place
    addresses: Array
    registers: Array  # A BYTE for each byte of a structure, and else a REGISTER.


class _Rows:
    """A row for each address that has been seen, in the order of their keys."""

    def __init__(self, row: np.dtype[np.void], limit: int) -> None:
        self.keys, self.rows = np.empty(0, np.int64), np.empty(0, row)
        self._shapes, self._limit = KeyTable(2, 4 * MAX_TAGS), limit

    def extend(self, starts: Array, counts: Array) -> bool:
        """Add rows for some runs of keys. Returns False if that passes the limit."""
        known = len(self._shapes)
        if NONE in self._shapes.add(starts, counts):
            return False
        shapes, keys = self._shapes.keys[known:], self.keys
        for some in np.array_split(shapes, len(shapes) // 1024 + 1) if len(shapes) else ():
            keys = np.union1d(keys, np.concatenate([np.arange(at, at + size) for at, size in some]))
            if len(keys) > self._limit:
                return False
        if len(keys) > len(self.keys):
            rows = np.zeros(len(keys), self.rows.dtype)
            rows[np.searchsorted(keys, self.keys)] = self.rows
            self.keys, self.rows = keys, rows
        return True

    def of_area(self, number: int) -> tuple[Array, Array]:
        first, end = np.searchsorted(self.keys, np.array([number, number + 1]) << _ADDRESS_BITS)
        return self.keys[first:end] - (number << _ADDRESS_BITS), self.rows[first:end]


class Survey:
    """Notes every address that a capture has values for, and how those move."""

    def __init__(self, source: str, hosts: Hosts) -> None:
        self._source, self._hosts = source, hosts
        self.servers = KeyTable(1, MAX_DEVICES)
        self._directories: dict[int, Directory] = {}  # By protocol.
        self._areas = KeyTable(3, MAX_TAGS)
        self._registers, self._bytes = _Rows(REGISTER, MAX_TAGS), _Rows(BYTE, MAX_BYTES)

    def observe(self, batch: Batch) -> None:
        packets, rows = batch.packets, batch.messages["packet"]
        # A datagram may be a broadcast, so only its answer shows that a device is there.
        rows = rows[
            packets["from_server"][rows] | (packets["transport"][rows] == Transport.TCP.value)
        ]
        if NONE in self.servers.add(packets["server"][rows]):
            raise self._too_many(f"{MAX_DEVICES:,} devices")
        for protocol in registry.among(packets):
            if protocol.id not in self._directories:
                self._directories[protocol.id] = protocol.new_directory(self._hosts)
            if limit := self._directories[protocol.id].observe(batch):
                raise self._too_many(limit)
        has_readings = (batch.spans["values"] != NONE) & (
            batch.spans["quality"] == Quality.GOOD.value
        )
        spans = batch.spans.take(np.flatnonzero(has_readings))
        areas = self._areas.add(packets["server"][spans["packet"]], spans["area"], spans["space"])
        keys, counts = areas << _ADDRESS_BITS | spans["address"], spans["count"]
        encodings = registry.of_spaces("encoding")[spans["space"]]
        is_opaque = encodings == Encoding.BYTES.value
        registers, octets = self._registers, self._bytes
        if NONE in areas or not registers.extend(keys[~is_opaque], counts[~is_opaque]):
            raise self._too_many(f"{MAX_TAGS:,} registers, coils and tags")
        if not octets.extend(keys[is_opaque], counts[is_opaque]):
            raise self._too_many(f"{MAX_BYTES:,} bytes of I/O and structures")
        known = registers.keys, registers.rows, octets.keys, octets.rows
        _observe(spans, keys, encodings, packets, batch.words, *known)

    def _too_many(self, limit: str) -> InputError:
        return InputError(f"{self._source}: more than {limit}. Does it hold a scan?")

    def areas(self) -> list[Area]:
        """By server, then by unit or path, then by space."""
        areas = []
        for number, (server, key, space_id) in enumerate(self._areas.keys.tolist()):
            protocol, space = registry.owner_of(space_id), registry.space_by_id(space_id)
            place = self._directories[protocol.id].place(server, space, key)
            own = self._bytes if space.encoding == Encoding.BYTES else self._registers
            addresses, rows = own.of_area(number)
            if len(rows):
                areas.append(Area(server, key, protocol, space, place, addresses, rows))
        return sorted(
            areas,
            key=lambda each: (each.server, each.protocol.id, each.place, each.key, each.space.id),
        )

    def streams(self) -> list[IoStream]:
        return [stream for each in self._directories.values() for stream in each.streams()]

    def polling_seconds(self) -> float:
        """The time between reads of a typical value, of those that change if any do."""
        reads, changes, log_intervals = (
            np.concatenate([self._registers.rows[name], self._bytes.rows[name]])
            for name in ("reads", "changes", "log_intervals")
        )
        is_polled = reads > 1
        if changes[is_polled].any():
            is_polled &= changes > 0
        if not is_polled.any():
            return 0.0
        return math.exp(np.median(log_intervals[is_polled] / (reads[is_polled] - 1)))


@stream_kernel
def _observe(
    spans: Array,
    span_keys: Array,
    encodings: Array,
    packets: Array,
    words: Array,
    register_keys: Array,
    registers: Array,
    byte_keys: Array,
    octets: Array,
) -> None:
    for row in range(len(spans)):
        span = spans[row]
        count, time = span["count"], packets[span["packet"]]["time"]
        values = words[span["values"] :][: count * TYPE_BYTES[span["type"]]]
        if encodings[row] == Encoding.BYTES:
            structure = octets[lower_bound(byte_keys, span_keys[row]) :][:count]
            observe_bytes(structure, values)
            observe_access(structure, span["access"], time)
            continue
        first = lower_bound(register_keys, span_keys[row])
        own = registers[first : first + count]
        if encodings[row] == Encoding.REGISTERS:
            if first:
                registers[first - 1]["apart"] += 1
            own[count - 1]["apart"] += 1
            for offset in range(count - 1):
                _observe_pair(own[offset], own[offset + 1], values[offset], values[offset + 1])
        size = TYPE_BYTES[span["type"]]
        for offset in range(count):
            word = 0
            for part in range(size):
                word = (word * 251 + values[offset * size + part]) % WORD_RANGE
            own[offset]["type"] = span["type"]
            observe_word(own[offset], word)
        observe_access(own, span["access"], time)


@stream_kernel
def _observe_pair(register: Row, following: Row, word: int, following_word: int) -> None:
    step, following_step = word - register["word"], following_word - following["word"]
    _observe_order(register, HIGH_FIRST, word, following_word, step, following_step)
    _observe_order(register, LOW_FIRST, following_word, word, following_step, step)
    register["together"] += 1


@stream_kernel
def _observe_order(
    register: Row, order: int, high: int, low: int, high_step: int, low_step: int
) -> None:
    real = as_float32(high, low)
    if is_likely_float(real):
        if register["together"]:
            register["roughness"][order] += abs(real - register["real"][order])
        register["real"][order] = real
    else:
        register["implausible"][order] += 1
    if register["together"] and high_step:
        is_carry = high_step == 1 and low_step < -WORD_RANGE // 2
        register["carries"][order] += is_carry
        register["high_steps"][order] += not is_carry
