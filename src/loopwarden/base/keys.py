"""A hash table that numbers rows of integers, a batch at a time."""

import secrets
from typing import NamedTuple, Self

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel

# Secret, so that nobody on the wire can choose keys that collide. No result depends on it.
_SEED = secrets.randbits(62) | 1
_ODD_MULTIPLIER = 0x2545F4914F6CDD1D


class Index(NamedTuple):
    """A table of keys of one column, as `look_up` takes it."""

    keys: Array
    slots: Array
    seed: int


class KeyTable:
    """Gives each distinct key the next number, up to `capacity` keys.

    >>> table = KeyTable(width=2, capacity=2)
    >>> table.add(np.array([7, 8, 7, 9]), np.array([0, 0, 0, 0])).tolist()
    [0, 1, 0, -1]
    """

    def __init__(self, width: int, capacity: int) -> None:
        self._keys = np.zeros((capacity, width), np.int64)
        self._slots = np.zeros(1 << (2 * capacity).bit_length(), np.int32)  # A number plus one.
        self._count, self._seed = 0, _SEED

    @classmethod
    def of(cls, keys: Array) -> Self:
        """A table that numbers distinct `keys` by their rows."""
        table = cls(keys.shape[1], len(keys))
        table.add(*keys.T)
        return table

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Array:
        return self._keys[: self._count]

    @property
    def index(self) -> Index:
        return Index(self._keys.reshape(-1), self._slots, self._seed)

    def add(self, *columns: Array) -> Array:
        """The number of each key, or NONE for those that did not fit."""
        return self._numbers(columns, len(self._keys))

    def find(self, *columns: Array) -> Array:
        """The number of each key, or NONE for those that are not in the table."""
        return self._numbers(columns, self._count)

    def _numbers(self, columns: tuple[Array, ...], room: int) -> Array:
        wanted = np.empty((len(columns), len(columns[0])), np.int64)
        for row, values in zip(wanted, columns, strict=True):
            row[:] = values
        numbers = np.empty(wanted.shape[1], np.int64)
        self._count = _number(
            self._keys, self._slots, self._count, room, self._seed, wanted, numbers
        )
        return numbers


def ordinals(groups: Array) -> Array:
    """For each element, how many of its group have come so far.

    >>> ordinals(np.array([7, 8, 7, 7])).tolist()
    [1, 1, 2, 3]
    """
    order = np.argsort(groups, kind="stable")
    found = np.empty(len(groups), np.int64)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order]) + 1
    return found


@stream_kernel
def mix(digest: int, value: int) -> int:
    """A hash of 62 bits that takes in one more value."""
    # Unsigned, because the compiler assumes that signed products never overflow.
    mixed = np.uint64(digest ^ value) * np.uint64(_ODD_MULTIPLIER)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(_ODD_MULTIPLIER)
    return np.int64((mixed ^ mixed >> np.uint64(32)) >> np.uint64(2))  # type: ignore[return-value]


@stream_kernel
def _fold(folded: int, part: int, seed: int) -> int:
    """A key is taken for a polynomial in the seed, which costs one product for each part."""
    return np.int64((np.uint64(folded) + np.uint64(part)) * np.uint64(seed))  # type: ignore[return-value]


@stream_kernel
def _first_slot(folded: int, slots: Array) -> int:
    spread = np.uint64(folded ^ folded >> 32) * np.uint64(_ODD_MULTIPLIER)
    return np.int64(spread >> np.uint64(32)) & len(slots) - 1  # type: ignore[return-value]


@stream_kernel
def look_up(index: Index, key: int) -> int:
    """`KeyTable.find`, for kernels."""
    mask = len(index.slots) - 1
    slot = _first_slot(_fold(0, key, index.seed), index.slots)
    while index.slots[slot] and index.keys[index.slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return int(index.slots[slot] - 1)


@stream_kernel
def _number(
    keys: Array, slots: Array, count: int, room: int, seed: int, wanted: Array, numbers: Array
) -> int:
    width, mask = len(wanted), len(slots) - 1
    for row in range(len(numbers)):
        folded = 0
        for part in range(width):
            folded = _fold(folded, wanted[part, row], seed)
        slot = _first_slot(folded, slots)
        while slots[slot] and not _matches(keys, slots[slot] - 1, wanted, row):
            slot = (slot + 1) & mask
        if not slots[slot] and count < room:
            for part in range(width):
                keys[count, part] = wanted[part, row]
            count += 1
            slots[slot] = count
        numbers[row] = slots[slot] - 1 if slots[slot] else NONE
    return count


@stream_kernel
def _matches(keys: Array, number: int, wanted: Array, row: int) -> bool:
    differences = 0
    for part in range(len(wanted)):
        differences |= keys[number, part] ^ wanted[part, row]
    return differences == 0
