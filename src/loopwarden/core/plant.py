"""What is known of a plant before any detector is trained: its devices, tags and profiles."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable
from loopwarden.base.records import Record
from loopwarden.base.text import listed, number
from loopwarden.base.times import SECOND, nanoseconds
from loopwarden.core.declarations import (
    Address,
    Allowance,
    Conventions,
    KindName,
    Maintenance,
    Ports,
    WindowSeconds,
)
from loopwarden.core.hosts import Hosts
from loopwarden.core.incidents import Interval, Severity
from loopwarden.core.location import Location

MAX_TAGS = 200_000  # A large treatment works has a tenth of that.
MAX_DEVICES = 4096
_RHYTHM_CHANGES = 20
WELL_TRAINED = 1000  # Windows.
RANGE_SIDES = " below its range", " above its range"


class Kind(IntEnum):
    """What sort of thing a tag is, which decides how it is judged."""

    CONSTANT = 0
    MEASUREMENT = 1
    STATE = 2
    COUNTER = 3
    SETTING = 4  # Changes now and then, when a client writes it.
    IGNORED = 5


# How a tag behaved in training. Counts are of windows.
PROFILE = np.dtype(
    [
        ("kind", "i8"),
        ("sampled", "i8"),
        ("changed", "i8"),
        ("written", "i8"),
        ("invalid", "i8"),  # It was not a number.
        ("longest_quiet", "i8"),
        ("interval", "f8"),  # Windows from one sample to the next.
        ("low", "f8"),
        ("high", "f8"),
        ("resolution", "f8"),  # The smallest change.
        ("swing", "f8"),  # The largest trend, either way.
        ("covered", "i8"),  # From each sample to the next, summed.
        ("travel", "f8"),  # The sizes of its steps, summed.
        ("rises", "i8"),
        ("falls", "i8"),
        ("least_rise", "f8"),
        ("least_fall", "f8"),
        ("fractional", "i8"),  # It was not a whole number.
    ]
)


class Tag(Record):
    """One named value of the plant, such as a level, a pump's state or a setpoint."""

    name: str
    device: Address | Literal[""] = ""  # A historian does not say.
    location: Location
    units: str = ""
    declared_kind: KindName | None = None
    polled: bool = True  # If not, its value is what was last written to it.
    held: bool = False  # It is stored on change, so a value stands until the next.
    states: tuple[tuple[str, int], ...] = ()  # The number for each word that it may read.
    missing: tuple[float, ...] = ()  # Numbers, such as -9999, that its historian writes for none.
    ceiling: float | None = None  # A larger reading, in size, is a glitch and is not learned.

    def show(self, value: float) -> str:
        words = (word for word, state in self.states if state == value)
        return next(words, f"{number(value)} {self.units}".strip())

    def show_limit(self, side: int, limit: float) -> str:
        """`limit` counts in the direction of `side`, which is 1 or -1."""
        return f"{'up' if side > 0 else 'down'} to {self.show(side * limit + 0.0)}"

    def show_range(self, low: float, high: float) -> str:
        if low == high:
            return f"always {self.show(low)}"
        if self.states:
            return listed([word for word, _ in self.states]).replace(" and ", " or ")
        return f"between {number(low)} and {self.show(high)}"


class IoStream(Record):
    """Datagrams that a device sends at a steady rate without being asked."""

    protocol: str
    table: str
    path: str
    producer: Address
    consumer: Address | None  # None for a multicast group.
    # By these three, its protocol knows it again after it reconnects.
    connection: int  # Its latest ID.
    origin: int  # A digest of what it was opened to, or NONE.
    payload: Annotated[str, Field(pattern="^([0-9a-f]{2})*$")]  # The start of a late one.

    @property
    def location(self) -> Location:
        return Location(protocol=self.protocol, table=self.table, path=self.path, address=0)


class Description(Record):
    """The part of a plant that is stored as JSON."""

    learned_from: Literal["captures", "exports"]
    window_seconds: WindowSeconds
    ports: dict[str, Ports]  # By protocol. One that is not here is not decoded.
    streams: tuple[IoStream, ...]
    devices: tuple[Address, ...]  # Those that serve an industrial protocol.
    clients: tuple[Address, ...]
    host_names: dict[Address, str]
    allowances: tuple[Allowance, ...]
    tags: tuple[Tag, ...]
    conventions: Conventions = Field(default_factory=Conventions)
    maintenance: tuple[Maintenance, ...] = ()  # With time zones.
    longest_pause_seconds: float = 0  # Of exports that store on change.
    # Rows come just before or after round times, so windows lie around them.
    is_centred: bool = False


@dataclass
class Edges:
    """Where it changes whether an alarm is excused. No finding may lie on both sides of one."""

    times: Array = field(default_factory=lambda: np.empty(0, np.int64))
    extents: Array = field(default_factory=lambda: np.empty(0))
    period: int = 0  # If it is not 0, every multiple of it is such a time.


@dataclass(frozen=True)
class Plant:
    """The devices and tags that were learned, with how each tag behaved."""

    description: Description
    profiles: Array  # One for each tag.
    trained_windows: int
    hosts: Hosts = field(default_factory=Hosts)
    edges: Edges = field(default_factory=Edges)  # Set by whoever judges.

    def __post_init__(self) -> None:
        for address in (*self.devices, *self.description.clients):
            self.hosts.key(address)  # So that its key can be turned back into it.

    @property
    def tags(self) -> tuple[Tag, ...]:
        return self.description.tags

    @property
    def devices(self) -> tuple[str, ...]:
        return self.description.devices

    @property
    def has_traffic(self) -> bool:
        """Whether it was learned from captures. One from historian exports has only values."""
        return self.description.learned_from == "captures"

    @property
    def window(self) -> int:
        return round(self.description.window_seconds * SECOND)

    @property
    def lead(self) -> int:
        """How long before a round time its window starts."""
        return self.window // 2 * self.description.is_centred

    @cached_property
    def device_table(self) -> KeyTable:
        """Finds a device's position from its host key."""
        keys = [self.hosts.key(address) for address in self.devices]
        return KeyTable.of(np.array(keys, np.int64).reshape(-1, 1))

    @cached_property
    def tag_devices(self) -> Array:
        """For each tag, the position of its device, or NONE."""
        positions = {address: position for position, address in enumerate(self.devices)}
        return np.array([positions.get(tag.device, NONE) for tag in self.tags], np.int64)

    @cached_property
    def has_rhythm(self) -> Array:
        """For each tag, whether it changed so often that a long standstill means something."""
        mask: Array = self.profiles["changed"] >= _RHYTHM_CHANGES
        mask &= self.profiles["kind"] != Kind.SETTING
        return mask

    @property
    def maintenance_intervals(self) -> list[Interval]:
        windows = self.description.maintenance
        return [(nanoseconds(each.start), nanoseconds(each.end)) for each in windows]

    def only(self, tags: Array) -> "Plant":
        """The plant as if it had just these tags."""
        description = self.description.model_copy(
            update={"tags": tuple(self.tags[n] for n in tags)}
        )
        return Plant(description, self.profiles[tags], self.trained_windows, self.hosts)

    def gravest_for(self, tag: int) -> Severity:
        """What rests on little training is of low severity."""
        return Severity.LOW if self.profiles["sampled"][tag] < WELL_TRAINED else Severity.CRITICAL

    def seconds_between_changes(self, tag: int) -> float:
        profile = self.profiles[tag]
        windows = profile["interval"] * profile["sampled"] / max(profile["changed"], 1)
        return float(windows * self.description.window_seconds)

    def host_label(self, address: str) -> str:
        name = self.description.host_names.get(address)
        return f"{name} ({address})" if name else address
