"""What is measured in each window: the traffic of each device, and the traits of each tag.

Each measure is a column, with a ceiling, the most that training showed, and a slack. It stands out
when it is above both together. No column holds an address: an SVM that is given addresses learns
where the hostile traffic was recorded, not what it did.
"""

from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.text import duration
from loopwarden.core.plant import Kind, Plant
from loopwarden.protocols import registry
from loopwarden.windows.timeline import Block
from loopwarden.windows.traffic import Count

LIMIT = np.dtype([("ceiling", "f8"), ("slack", "f8")])
# A column that stands out in an example, which is one device in one window.
ENTRY = np.dtype([("example", "i8"), ("column", "i8"), ("amount", "f8"), ("excess", "f8")])


class Trait(IntEnum):
    """What is measured of each tag in a window."""

    HIGH = 0
    LOW = 1  # The value's negative, so that more is stranger here as everywhere.
    TREND = 2
    QUIET = 3
    CHANGES = 4
    WRITES = 5


_COUNTS, _TRAITS = len(Count), len(Trait)
_LARGEST = 1e30
_TRAFFIC, _WRITING, _RANGE = "heavy traffic to", "unusual writing to", "a value out of range in"
_COUNT_PHRASES = {
    Count.PACKETS: _TRAFFIC,
    Count.BYTES: _TRAFFIC,
    Count.READS: _TRAFFIC,
    Count.ADDRESSES_READ: _TRAFFIC,
    Count.REPLIES: _TRAFFIC,
    Count.WRITES: _WRITING,
    Count.ADDRESSES_WRITTEN: _WRITING,
    Count.CONNECTIONS: "many connections to",
    Count.OTHER_REQUESTS: "requests other than reads and writes to",
    Count.MALFORMED: "malformed messages to",
    Count.EXCEPTIONS: "refused requests to",
}
_TRAIT_PHRASES = {
    Trait.HIGH: _RANGE,
    Trait.LOW: _RANGE,
    Trait.TREND: "a fast change of",
    Trait.QUIET: "a standstill of",
    Trait.CHANGES: "unusual changes of",
    Trait.WRITES: _WRITING,
}
_SORTS = {
    f"device/{each.name.lower()}": (_COUNT_PHRASES[each], "device") for each in sorted(Count)
} | {
    f"{kind.name.lower()}/{trait.name.lower()}": (_TRAIT_PHRASES[trait], kind.name.lower())
    for kind in sorted(Kind)
    for trait in sorted(Trait)
}
# Columns that measure the same on devices, or on tags of one kind, are of one family.
FAMILIES = list(dict.fromkeys(_SORTS.values()))
FAMILY_OF = {measure: FAMILIES.index(sort) for measure, sort in _SORTS.items()}

# What one more client that merely polls adds in a second. It is no attack, and must teach nothing.
_POLLER = {
    Count.PACKETS: 12,
    Count.BYTES: 1500,
    Count.READS: 4,
    Count.ADDRESSES_READ: 2000,
    Count.REPLIES: 8,
    Count.CONNECTIONS: 2,
    Count.EXCEPTIONS: 1,
}
_COUNT_SLACK = 0.4  # Of one more than the ceiling: one stands out after none, and two after one.
_RANGE_SLACK, _LEAST_RANGE = 0.5, 0.02  # The latter is a share of the value's size.
_QUIET_SLACK, _QUIET_WINDOWS = 2, 4  # Stays vary more than anything else here.


class Features:
    """Numbers the measures of a plant as columns, and finds those that stand out."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        devices = np.arange(len(plant.devices))
        self.first_trait = len(devices) * _COUNTS
        self.width = self.first_trait + len(plant.tags) * _TRAITS
        self.devices = np.concatenate([devices.repeat(_COUNTS), plant.tag_devices.repeat(_TRAITS)])
        of_counts, of_traits = np.split(np.array(list(FAMILY_OF.values())), [_COUNTS])
        of_traits = of_traits.reshape(-1, _TRAITS)
        self.families = np.concatenate(
            [np.tile(of_counts, len(devices)), of_traits[plant.profiles["kind"]].ravel()]
        )

    def raise_ceilings(self, ceilings: Array, block: Block, rows: slice) -> None:
        _raise(block.traffic[rows], block.cells[rows], np.empty(self.width), ceilings)

    def limits(self, ceilings: Array) -> Array:
        """A column that says nothing about its tag, or was never seen, has no end to its slack."""
        limits = np.zeros(self.width, LIMIT)
        is_seen = np.isfinite(ceilings)
        limits["ceiling"] = ceilings
        counts, traits = np.split(np.where(is_seen, ceilings, 0), [self.first_trait])
        slacks = (
            self._count_slacks(counts.reshape(-1, _COUNTS)),
            self._trait_slacks(traits.reshape(-1, _TRAITS)),
        )
        limits["slack"] = np.where(is_seen, np.concatenate(slacks, axis=None), np.inf)
        return limits

    def _count_slacks(self, ceilings: Array) -> Array:
        plant = self.plant
        slacks: Array = _COUNT_SLACK * (1 + ceilings)
        seconds = max(plant.description.window_seconds, 1)
        for count, added in _POLLER.items():
            slacks[:, count] = ceilings[:, count] + added * seconds
        spoken = (tag.location.protocol for tag in plant.tags)
        for device, protocol in set(zip(plant.tag_devices.tolist(), spoken, strict=True)):
            slacks[device, Count.OTHER_REQUESTS] += registry.by_name(protocol).session_requests
        return slacks

    def _trait_slacks(self, ceilings: Array) -> Array:
        kinds = self.plant.profiles["kind"]
        slacks: Array = _COUNT_SLACK * (1 + ceilings)
        high, low = ceilings[:, Trait.HIGH], -ceilings[:, Trait.LOW]
        span = np.maximum(high - low, _LEAST_RANGE * np.abs(high + low) / 2)
        span = np.where(kinds == Kind.COUNTER, np.inf, np.where(span > 0, span, 1))
        slacks[:, Trait.HIGH] = slacks[:, Trait.LOW] = _RANGE_SLACK * span
        swing = ceilings[:, Trait.TREND]
        slacks[:, Trait.TREND] = np.where((kinds == Kind.MEASUREMENT) & (swing > 0), swing, np.inf)
        stay = _QUIET_SLACK * ceilings[:, Trait.QUIET] + _QUIET_WINDOWS
        slacks[:, Trait.QUIET] = np.where(self.plant.has_rhythm, stay, np.inf)
        slacks[kinds == Kind.IGNORED] = np.inf
        return slacks

    def standing_out(self, block: Block, limits: Array, first: int = 0) -> Array:
        """The entries of the windows from `first` on. Examples count by window, then by device."""
        room = np.empty(len(block.cells) * self.width, ENTRY)
        count = _above(block.traffic, block.cells, first, limits, np.empty(self.width), room)
        entries = room[:count]
        entries["example"] *= len(self.plant.devices)
        entries["example"] += self.devices[entries["column"]]
        entries["excess"] = excess(entries["amount"], limits[entries["column"]])
        heard: Array = entries[block.traffic["time"].ravel()[entries["example"]] > 0]
        return heard.take(np.argsort(heard["example"], kind="stable"))

    def tags_of(self, columns: Array) -> Array:
        """Negative for the columns of traffic."""
        tags: Array = (columns - self.first_trait) // _TRAITS
        return tags

    def tag_name(self, column: int) -> str | None:
        tag = (column - self.first_trait) // _TRAITS
        return self.plant.tags[tag].name if tag >= 0 else None

    def describe(self, column: int) -> str:
        device = self.plant.host_label(self.plant.devices[self.devices[column]])
        return f"{FAMILIES[self.families[column]][0]} {self.tag_name(column) or device}"

    def compare(self, column: int, amount: float, ceiling: float) -> str:
        """What a column showed, and what it did in training."""
        plant, window = self.plant, duration(self.plant.description.window_seconds)
        number, trait = divmod(column - self.first_trait, _TRAITS)
        if number < 0:
            what = Count(column % _COUNTS).name.lower().replace("_", " ")
            device = plant.host_label(plant.devices[column // _COUNTS])
            return f"{device} had {_tally(what, amount, ceiling, window)}"
        tag = plant.tags[number]
        if trait in (Trait.HIGH, Trait.LOW):
            sign, side = (1, "most") if trait == Trait.HIGH else (-1, "least")
            seen, usual = tag.show(sign * amount), tag.show(sign * ceiling)
            return f"{tag.name} was {seen}, against at {side} {usual} in training"
        if trait == Trait.TREND:
            seen, usual = tag.show(amount), tag.show(ceiling)
            return f"{tag.name} jumped by {seen}, against at most {usual} in training"
        if trait == Trait.QUIET:
            seen, usual = f"{amount:,.0f} readings", f"{ceiling:,.0f}"
            return f"{tag.name} stood still for {seen}, against at most {usual} in training"
        return f"{tag.name} had {_tally(Trait(trait).name.lower(), amount, ceiling, window)}"

    def places_of(self, earlier: "Features") -> Array:
        """Where the columns of another model of the plant are, or NONE."""
        devices = {address: at * _COUNTS for at, address in enumerate(self.plant.devices)}
        tags = {  # Also by address, since a site file may have renamed the tag.
            key: self.first_trait + at * _TRAITS
            for at, tag in enumerate(self.plant.tags)
            for key in (tag.name, (tag.device or tag.name, tag.location))
        }
        firsts = [(devices.get(each), _COUNTS) for each in earlier.plant.devices]
        firsts += [
            (tags.get((each.device, each.location), tags.get(each.name)), _TRAITS)
            for each in earlier.plant.tags
        ]
        places = [
            NONE if first is None else first + step
            for first, size in firsts
            for step in range(size)
        ]
        return np.array(places, np.int64)


def _tally(what: str, amount: float, ceiling: float, window: str) -> str:
    """
    >>> _tally("addresses written", 1, 0, "1 s")
    'more addresses written than in training: 1 in 1 s, against at most 0'
    """
    return (
        f"more {what} than in training: {amount:,.0f} in {window}, against at most {ceiling:,.0f}"
    )


def excess(amounts: Array, limits: Array) -> Array:
    """How far amounts stand out: 0 at the limit, and about one more for each doubling."""
    with np.errstate(invalid="ignore"):
        slacks = np.nan_to_num((amounts - limits["ceiling"]) / limits["slack"])
    doublings: Array = np.log2(1 + np.maximum(slacks, 0)) - 1
    return doublings


@stream_kernel
def _measure(traffic: Array, cells: Array, amounts: Array) -> None:
    for device in range(len(traffic)):
        for count in range(_COUNTS):
            amounts[device * _COUNTS + count] = traffic[device]["counts"][count]
    for tag in range(len(cells)):
        _measure_tag(cells[tag], amounts, len(traffic) * _COUNTS + tag * _TRAITS)


@stream_kernel
def _measure_tag(cell: Row, amounts: Array, first: int) -> None:
    value = min(max(cell["value"], -_LARGEST), _LARGEST)
    amounts[first + Trait.HIGH.value] = value if cell["time"] else -np.inf
    amounts[first + Trait.LOW.value] = -value if cell["time"] else -np.inf
    amounts[first + Trait.TREND.value] = min(abs(cell["trend"]), _LARGEST)
    amounts[first + Trait.QUIET.value] = cell["quiet"]
    amounts[first + Trait.CHANGES.value] = cell["changes"]
    amounts[first + Trait.WRITES.value] = cell["writes"]


@stream_kernel
def _raise(traffic: Array, cells: Array, amounts: Array, ceilings: Array) -> None:
    for row in range(len(cells)):
        _measure(traffic[row], cells[row], amounts)
        for column in range(len(amounts)):
            if amounts[column] > ceilings[column]:
                ceilings[column] = amounts[column]


@stream_kernel
def _above(
    traffic: Array, cells: Array, first: int, limits: Array, amounts: Array, entries: Array
) -> int:
    """Each entry gets its window as its example."""
    count = 0
    for row in range(first, len(cells)):
        _measure(traffic[row], cells[row], amounts)
        for column in range(len(amounts)):
            if amounts[column] - limits[column]["ceiling"] > limits[column]["slack"]:
                entry = entries[count]
                entry["example"], entry["column"], entry["amount"] = row, column, amounts[column]
                count += 1
    return count
