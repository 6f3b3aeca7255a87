"""Reads tags out of the words that messages carry.

Each tag is a field: an address in an area, a type and a scale. For every span of a batch, one
kernel finds the fields that lie in it, and another reads a sample of each.
"""

from collections.abc import Sequence

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import Index, KeyTable, look_up, mix
from loopwarden.base.octets import u8
from loopwarden.base.search import lower_bound
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import Tag
from loopwarden.core.tables import SAMPLE, TYPE_BYTES, Batch, Quality, Type
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Encoding

_FIELD = np.dtype(
    [
        ("scale", "f8"),
        ("offset", "f8"),
        ("tag", "i4"),
        ("bit", "i1"),  # Or NONE.
        ("type", "u1"),
        ("size", "i1"),  # In addresses.
        ("low_first", "?"),
        ("in_words", "?"),  # Each word holds 16 of its bits, and not 8.
        ("held", "?"),
    ],
    align=True,
)
_IN_WORDS = Encoding.BITS, Encoding.REGISTERS
_SIGNED = (Type.INT8.value, Type.INT16.value, Type.INT32.value)


class TagMap:
    """Where each of a list of tags lies on the wire."""

    def __init__(self, tags: Sequence[Tag], hosts: Hosts) -> None:
        digests: dict[tuple[object, ...], int] = {}
        places = np.empty((2, len(tags)), np.int64)
        for number, tag in enumerate(tags):
            at = tag.location
            if (area := (tag.device, at.protocol, at.table, at.unit, at.path)) not in digests:
                space, key = registry.space_of(at).id, registry.area_of(at, hosts) or 0
                digests[area] = _digest(mix(0, hosts.key(tag.device)), space, key)
            places[:, number] = digests[area], at.address
        self._areas = KeyTable(1, len(tags))
        areas, addresses = self._areas.add(places[0]), places[1]
        order = np.lexsort((addresses, areas))
        fields = np.array([_field(number, tag) for number, tag in enumerate(tags)], _FIELD)
        self._addresses, self._fields = addresses[order], fields[order]
        self._firsts = np.searchsorted(areas[order], np.arange(len(self._areas) + 1))

    def samples(self, batch: Batch) -> Array:
        """A sample for each tag that a span holds whole."""
        first, end = self._ranges(batch.packets, batch.spans, valued_only=True)
        samples = np.empty(int(end.sum() - first.sum()), SAMPLE)
        count = _read(batch.spans, first, end, batch.words, self._addresses, self._fields, samples)
        return samples[:count]

    def tags_in(self, batch: Batch, span: int) -> Array:
        """The tags that start in one span, whether or not it has values."""
        first, end = self._ranges(batch.packets, batch.spans[span : span + 1], valued_only=False)
        return self._fields["tag"][first[0] : end[0]]

    def _ranges(self, packets: Array, spans: Array, valued_only: bool) -> Array:
        """For each span, its first field and the one after its last."""
        ranges = np.zeros((2, len(spans)), np.int32)
        _locate(
            packets, spans, valued_only, self._areas.index, self._firsts, self._addresses, ranges
        )
        return ranges


def first_values(batch: Batch, rows: Array) -> Array:
    """The first value of each of some spans, as it is on the wire: with no tag's type or scale."""
    spans, values = batch.spans[rows], np.empty(len(rows))
    plain = np.array([(1, 0, NONE, NONE, Type.RAW, 1, False, False, False)], _FIELD).repeat(
        len(rows)
    )
    for space in np.unique(spans["space"]):
        in_words = registry.space_by_id(space).encoding in _IN_WORDS
        plain["in_words"][spans["space"] == space] = in_words
    _first_values(batch.words, spans, plain, values)
    return values


@stream_kernel
def _first_values(words: Array, spans: Array, fields: Array, values: Array) -> None:
    for row in range(len(spans)):
        values[row] = _value(words, spans[row], 0, fields[row])


def _field(number: int, tag: Tag) -> tuple[object, ...]:
    at, space = tag.location, registry.space_of(tag.location)
    bit, low_first = NONE if at.bit is None else at.bit, at.word_order == "low_first"
    reading = Type[at.type.upper()], space.size_of(at.type), low_first, space.encoding in _IN_WORDS
    return at.scale, at.offset, number, bit, *reading, tag.held


@stream_kernel
def as_float32(high: int, low: int) -> float:
    return float(np.uint32(high << 16 | low).view(np.float32))


@stream_kernel
def _digest(mixed_server: int, space: int, area: int) -> int:
    """Tables of keys hash it anyway, and the server's part alone keeps two of them apart."""
    return mixed_server ^ space << 56 ^ area


@stream_kernel
def _locate(
    packets: Array,
    spans: Array,
    valued_only: bool,
    areas: Index,
    firsts: Array,
    addresses: Array,
    ranges: Array,
) -> None:
    packet = server = NONE
    for row in range(len(spans)):
        span = spans[row]
        if valued_only and span["values"] == NONE:
            continue
        if span["packet"] != packet:
            packet, server = span["packet"], mix(0, packets[span["packet"]]["server"])
        area = look_up(areas, _digest(server, span["space"], span["area"]))
        if area != NONE:
            first, end = firsts[area], firsts[area + 1]
            start, stop = span["address"], span["address"] + span["count"]
            if addresses[first] < start or stop <= addresses[end - 1]:  # Most hold all of it.
                own = addresses[first:end]
                first, end = first + lower_bound(own, start), first + lower_bound(own, stop)
            ranges[0, row], ranges[1, row] = first, end


@stream_kernel
def _read(
    spans: Array,
    first: Array,
    end: Array,
    words: Array,
    addresses: Array,
    fields: Array,
    samples: Array,
) -> int:
    count = 0
    for row in range(len(spans)):
        span = spans[row]
        is_good = span["quality"] == Quality.GOOD
        for index in range(first[row], end[row]):
            field, offset = fields[index], addresses[index] - span["address"]
            # A value of bad quality is no reading, but it ends one that was standing.
            if offset + field["size"] <= span["count"] and (is_good or field["held"]):
                sample = samples[count]
                raw = _value(words, span, offset, field) if is_good else np.nan
                sample["value"] = raw * field["scale"] + field["offset"]
                sample["tag"], sample["record"] = field["tag"], span["packet"]
                sample["access"] = span["access"]
                count += 1
    return count


@stream_kernel
def _value(words: Array, span: Row, offset: int, field: Row) -> float:
    kind, size, bits = field["type"], np.int64(field["size"]), 0
    if field["in_words"]:
        start = span["values"] + offset
        if kind == Type.UINT16:  # As most are.
            return float(words[start])
        for index in range(size):
            bits = bits << 16 | words[start + (size - 1 - index if field["low_first"] else index)]
    else:
        if span["type"] != Type.RAW:  # The wire knows best, for a tag may be given a new type.
            kind, size = span["type"], TYPE_BYTES[span["type"]]
            offset *= size
        for index in range(size):
            bits |= u8(words, span["values"] + offset + index) << 8 * index
    if field["bit"] != NONE:
        return float(bits >> field["bit"] & 1)
    if kind == Type.BOOL:
        return 1.0 if bits else 0.0
    if kind == Type.FLOAT32:
        return as_float32(bits >> 16, bits & 0xFFFF)
    if kind == Type.FLOAT64:
        return float(np.int64(bits).view(np.float64))
    if kind in _SIGNED:
        unused = 64 - 8 * TYPE_BYTES[kind]
        return float(bits << unused >> unused)
    return float(np.uint64(bits)) if kind == Type.UINT64 else float(bits)
