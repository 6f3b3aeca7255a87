"""Turns batches into blocks: records with trusted times, and the windows that they close.

A record is a packet, or a row of an export. A window closes when a record of a later one arrives.
If the last record of a batch has a doubtful time, it waits for the next batch, because the clock
needs to see one record ahead. Nothing else depends on where one batch ends and the next begins.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.times import SECOND
from loopwarden.core.plant import Plant
from loopwarden.core.rows import Rows
from loopwarden.core.tables import Batch
from loopwarden.tags.values import TagMap
from loopwarden.windows.cells import CellMaker
from loopwarden.windows.clock import STAMP, Clock
from loopwarden.windows.traffic import TrafficCounter

Records = Batch | Rows

_BLOCK_CELLS = 1 << 19  # 20 MB, however many tags there are and however sparse the records.
_LONGER_WINDOWS = (
    1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400,
)  # fmt: skip
_JITTER = 0.9


def window_for(polling_seconds: float) -> float:
    """The shortest round window that usually holds a sample.

    >>> window_for(0.2), window_for(1.02), window_for(2.0), window_for(7.0)
    (1, 1, 2, 10)
    """
    fitting = (window for window in _LONGER_WINDOWS if window >= _JITTER * polling_seconds)
    return next(fitting, _LONGER_WINDOWS[-1])


@dataclass(frozen=True)
class Block:
    """Some records, and some closed windows. The last records lie in a window that is open."""

    batch: Batch
    tag_map: TagMap
    samples: Array
    stamps: Array  # One for each packet or row.
    devices: Array  # For each packet, the device that is its server, or NONE.
    windows: Array  # A stamp for the start of each.
    cells: Array  # By window and tag.
    traffic: Array  # By window and device.
    horizon: tuple[int, int]  # The lap and time before which every window is closed.
    out_of_view: Array  # By device: its traffic is known to be missing, so silence means nothing.


class Timeline:
    """Takes batches or rows as they come, and gives the blocks that detectors read."""

    def __init__(self, plant: Plant, tag_map: TagMap | None = None) -> None:
        self._tag_map = tag_map or TagMap(plant.tags if plant.has_traffic else (), plant.hosts)
        pause = round(plant.description.longest_pause_seconds * SECOND)
        self.clock = Clock(plant.window, pause, plant.lead)
        self.out_of_view = np.zeros(len(plant.devices), bool)  # For the blocks to come.
        self._plant = plant
        self._cells = CellMaker(plant.tags, plant.window)
        self._traffic = TrafficCounter(len(plant.devices))
        self._most_windows = max(1, _BLOCK_CELLS // (len(plant.tags) + 4 * len(plant.devices) + 1))
        self._latest = np.empty(0, STAMP)  # The stamp of the last record, once there is one.
        self._open = 0
        self._held: Records | None = None

    def blocks(self, batches: Iterable[Records]) -> Iterator[Block]:
        for batch in batches:
            yield from self.push(batch)
        yield from self.finish()

    def push(self, batch: Records) -> Iterator[Block]:
        times = np.ascontiguousarray(_times(batch))
        if self._held is not None and len(held_times := _times(self._held).copy()):
            yield from self._advance(self._held, self.clock.stamp(held_times, int(times[0])))
        last = int(times[-1])
        stamps = self.clock.stamp(times[:-1], last)
        if self.clock.expects(last):
            stamps = np.concatenate([stamps, self.clock.stamp(times[-1:], last)])
        if len(stamps):
            yield from self._advance(batch.part(0, len(stamps)), stamps)
        self._held = batch.part(len(stamps), len(times))

    def finish(self) -> Iterator[Block]:
        if self._held is not None:
            stamps = self.clock.stamp(_times(self._held).copy(), NONE)
            yield from self._advance(self._held, stamps, is_end=True)

    def _advance(self, batch: Records, stamps: Array, is_end: bool = False) -> Iterator[Block]:
        known = np.concatenate([self._latest, stamps])
        self._latest = known[-1:].copy()
        numbers = np.ascontiguousarray(stamps["window"])
        last = int(known["window"][-1]) + is_end
        done = 0
        while done < len(stamps) or self._open < last:
            end = min(last, self._open + self._most_windows)
            upto = int(np.searchsorted(numbers, end, side="right"))
            yield self._block(batch.part(done, upto), stamps[done:upto], known, end)
            done, self._open = upto, end

    def _block(self, records: Records, stamps: Array, known: Array, end: int) -> Block:
        if isinstance(records, Rows):
            batch, samples = Batch.empty(), records.samples
        else:
            batch, samples = records, self._tag_map.samples(records)
        devices = self._plant.device_table.find(batch.packets["server"])
        starts, latest = self._starts(known, np.arange(self._open, end + 1))
        cells = self._cells.advance(samples, stamps, self._open, latest[:-1])
        traffic = self._traffic.advance(
            batch.packets, batch.messages, devices, stamps, self._open, end
        )
        horizon = int(starts["lap"][-1]), int(starts["time"][-1])
        return Block(
            batch,
            self._tag_map,
            samples,
            stamps,
            devices,
            starts[:-1],
            cells,
            traffic,
            horizon,
            self.out_of_view,
        )

    def _starts(self, known: Array, numbers: Array) -> tuple[Array, Array]:
        """The stamps at which some windows start, and the time of the last record in each."""
        width, lead = self._plant.window, self._plant.lead
        starts: Array = known[np.searchsorted(known["window"], numbers, side="right") - 1]
        latest = starts["time"].copy()
        starts["time"] = (
            (starts["time"] + lead) // width + numbers - starts["window"]
        ) * width - lead
        starts["window"] = numbers
        return starts, np.maximum(latest, starts["time"])


def _times(batch: Records) -> Array:
    return batch.times if isinstance(batch, Rows) else batch.packets["time"]
