"""Finds the fields in structures of bytes that nobody has a map for.

The right layout describes the changes of a structure most briefly (minimum description length). A
number moves by small steps, which the wrong bytes together do not: cut in two, it pays for its
carries, and joined to a neighbour, it pays for that one's steps in its high bits. So the survey
counts the sizes of steps at each offset and width, and the cheapest cut is found by dynamic
programming. Where the data leave a tie, small surcharges prefer what controllers usually do.

All fields are little-endian.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8
from loopwarden.core.location import ValueType
from loopwarden.tags.movement import MOVEMENT, is_likely_float, is_signed, observe_word
from loopwarden.tags.values import as_float32

_WIDTHS = (1, 2, 4)
# A step is counted by its sign and its number of bits. Each width has a run of such counts.
_STILL = {1: 8, 2: 17 + 16, 4: 17 + 33 + 32}  # Where each counts the steps of zero.
_STILL_1, _STILL_2, _STILL_4 = _STILL.values()

BYTE = np.dtype(
    [
        *MOVEMENT,
        ("steps", "u4", _STILL_4 + 33),  # Of the numbers that start here.
        ("flips", "u4", 8),
        ("float_values", "u4"),  # The distinct values in a row of the four bytes from here.
        ("implausible", "u4"),  # Those that made no likely float.
    ]
)

# Surcharges, in bits.
_PER_FIELD, _PER_CHANGE = 8.0, 0.6  # So that the noisy end of a number is no field of its own.
_PER_MOVING_BIT, _MISALIGNED, _UNUSUAL_WIDTH = 3.0, 2.0, 3.0
_IMPLAUSIBLE_SHARE = 0.01
_SELDOM = 0.1  # A round float, such as a setpoint, changes in less than this share of its samples.
_NOISY_BITS = (
    8  # Steps as long as this are those of a float's last digits, not of a 16-bit reading.
)
_ONE_WAY_SHARE = 0.95


class Field(NamedTuple):
    """A number or a bit, and its position among the addresses of an area."""

    position: int
    type: ValueType
    bit: int | None = None


@stream_kernel
def observe_bytes(rows: Array, structure: Array) -> None:
    """Take in the next values of the bytes that `rows` are about."""
    new = old = 0  # The four bytes from `position`, so that it can run backwards.
    for position in range(len(structure) - 1, -1, -1):
        row, room = rows[position], len(structure) - position
        new = (new << 8 | u8(structure, position)) & 0xFFFFFFFF
        old = (old << 8 | row["word"] >> 8) & 0xFFFFFFFF
        is_first = row["reads"] + row["writes"] == 0
        if room >= 4 and (is_first or new != old):
            row["float_values"] += 1
            row["implausible"] += not is_likely_float(as_float32(new >> 16, new & 0xFFFF))
        if new != old and not is_first:
            _count_step(row, _STILL_1, 8, new - old)
            _count_step(row, _STILL_2, 16, new - old)
            _count_step(row, _STILL_4, 32, new - old)
            for bit in range(8):
                row["flips"][bit] += (new ^ old) >> bit & 1
        observe_word(row, u8(structure, position) << 8)  # As a high byte, whose sign is a word's.


@stream_kernel
def _count_step(row: Row, still: int, bits: int, difference: int) -> None:
    half = 1 << bits - 1
    step = (difference + half & 2 * half - 1) - half
    size = 0
    while abs(step) >> size:
        size += 1
    if size:
        row["steps"][still + (size if step > 0 else -size)] += 1


def _entropy(counts: Array, total: Array) -> Array:
    """The bits that it takes to say which outcome it was each time. Outcomes are the last axis."""
    shares = np.maximum(counts, 1) / np.maximum(total, 1)[..., None]
    bits: Array = -(counts * np.log2(shares)).sum(axis=-1)
    return bits


def _either(count: Array, total: Array) -> Array:
    return _entropy(np.stack([count, np.maximum(total - count, 0)], axis=-1), total)


def _ahead(values: Array, distance: int) -> Array:
    return np.roll(values, -distance)


class _Number:
    """How the numbers of one width that start at each byte have moved."""

    def __init__(self, rows: Array, width: int) -> None:
        bits = 8 * width
        counts = rows["steps"][:, _STILL[width] - bits : _STILL[width] + bits + 1].astype(float)
        self.changes = counts.sum(axis=1)
        self.digits = counts @ np.maximum(np.abs(np.arange(-bits, bits + 1)) - 1, 0)
        rises = counts[:, bits:].sum(axis=1)
        self.counts_up = rises >= _ONE_WAY_SHARE * self.changes
        self.by_ones = counts[:, bits + 1 : bits + 3].sum(axis=1) >= _ONE_WAY_SHARE * self.changes
        self.overhead = _either(
            self.changes, np.maximum(rows["reads"] + rows["writes"], self.changes)
        )
        self.overhead += _PER_FIELD + _PER_CHANGE * self.changes
        self.cost = self.overhead + _entropy(counts, self.changes) + self.digits


def _costs(rows: Array, addresses: Array) -> dict[ValueType, tuple[int, Array]]:
    """For each type, its width and the cost of a changing field that starts at each byte."""
    small, short, long = (_Number(rows, width) for width in _WIDTHS)
    odd, unaligned = _MISALIGNED * (addresses % 2 > 0), _MISALIGNED * (addresses % 4 > 0)
    top_is_still = _ahead(short.changes, 2) == 0

    flips = rows["flips"].astype(float)
    bits = _either(flips, np.repeat(small.changes[:, None], 8, axis=1)).sum(axis=1)
    bits += small.overhead + _PER_MOVING_BIT * ((flips > 0).sum(axis=1) - 1) - 1

    is_zero = (rows["changes"] == 0) & (rows["word"] == 0)
    unused_bytes = is_zero * (1 + _ahead(is_zero, 1))
    is_seldom = long.changes < _SELDOM * (rows["reads"] + rows["writes"])
    is_float = _are_floats(rows) & ~(long.by_ones & (long.changes > 1))
    is_float &= (unused_bytes < 2) | is_seldom
    is_float &= ~top_is_still | (long.digits >= _NOISY_BITS * long.changes)
    real = long.cost - (8 * unused_bytes + _PER_CHANGE) * long.changes - _PER_FIELD + unaligned

    # A counter that has not yet filled 16 bits has to carry somewhere.
    may_carry = long.counts_up & ~is_seldom & (unaligned == 0)
    idle_top = np.where(may_carry, -1, _UNUSUAL_WIDTH) * top_is_still
    return {
        "bool": (1, bits),
        "uint8": (1, small.cost + _UNUSUAL_WIDTH),
        "uint16": (2, short.cost + odd),
        "uint32": (4, long.cost + odd + unaligned / 2 + idle_top),
        "float32": (4, np.where(is_float, real, np.inf)),
    }


def _are_floats(rows: Array) -> Array:
    top = _ahead(rows, 3)
    is_likely = rows["implausible"] <= _IMPLAUSIBLE_SHARE * rows["float_values"]
    mask: Array = (
        is_likely & (rows["float_values"] > 0) & ((top["word"] > 0) | (top["changes"] > 0))
    )
    return mask


def infer_fields(rows: Array, addresses: Array, free: Array, is_whole: bool) -> list[Field]:
    """The fields of the bytes that are `free`.

    `is_whole` says that the structure was asked for by itself. Then, if it has the size of a
    number, it is one.
    """
    are_floats, signed = _are_floats(rows), is_signed(rows)
    if is_whole and free.all() and len(rows) in _WIDTHS and addresses[-1] == len(rows) - 1:
        is_float = len(rows) == 4 and are_floats[0]
        return [Field(0, "float32" if is_float else _integer(len(rows), signed[-1]))]

    # How many free bytes follow each other from each.
    joined = free & np.append(free[1:] & (np.diff(addresses) == 1), False)
    ends = np.flatnonzero(~joined)
    room = free * (ends[np.searchsorted(ends, np.arange(len(rows)))] - np.arange(len(rows)) + 1)
    cut = _cheapest_cut(_costs(rows, addresses), rows["changes"] > 0, room)

    fields, position = [], 0
    while position < len(rows):
        value_type, width = cut.get(position, (None, 1))
        if value_type == "bool":
            fields += [Field(position, "bool", bit) for bit in range(8)]
        elif value_type == "float32":
            fields.append(Field(position, value_type))
        elif value_type:
            fields.append(Field(position, _integer(width, signed[position + width - 1])))
        elif free[position]:  # Constant, so taken in the largest aligned pieces.
            width = next(
                width
                for width in _WIDTHS[::-1]
                if width <= room[position]
                and addresses[position] % width == 0
                and cut.keys().isdisjoint(range(position, position + width))
            )
            is_float = width == 4 and are_floats[position]
            fields.append(Field(position, "float32" if is_float else _integer(width, False)))
        position += width
    return fields


def _integer(width: int, signed: bool) -> ValueType:
    types: dict[int, tuple[ValueType, ValueType]] = {
        1: ("uint8", "int8"), 2: ("uint16", "int16"), 4: ("uint32", "int32"),
    }  # fmt: skip
    return types[width][bool(signed)]


def _cheapest_cut(
    costs: dict[ValueType, tuple[int, Array]], changes: Array, room: Array
) -> dict[int, tuple[ValueType, int]]:
    """The type and width of the changing fields, by position. Constant bytes cost nothing."""
    size = len(room)
    options = [(name, width, cost.tolist()) for name, (width, cost) in costs.items()]
    moves, rooms = changes.tolist(), room.tolist()
    rest = [0.0] * (size + 1)  # The least cost of all from each position on.
    best: dict[int, tuple[ValueType, int]] = {}
    for position in reversed(range(size)):
        rest[position] = np.inf if moves[position] and rooms[position] else rest[position + 1]
        for name, width, cost in options:
            if width <= rooms[position] and any(moves[position : position + width]):
                total = cost[position] + rest[position + width]
                if total < rest[position]:
                    rest[position], best[position] = total, (name, width)
    cut, position = {}, 0
    while position < size:
        if position in best:
            cut[position] = best[position]
        position += best[position][1] if position in best else 1
    return cut
