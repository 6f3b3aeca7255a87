"""Keeps the normal windows of some tags, for attacks to be injected into."""

from dataclasses import dataclass, replace

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.progress import Progress
from loopwarden.core.plant import Plant
from loopwarden.pipeline.inputs import Dataset
from loopwarden.pipeline.intake import Feed
from loopwarden.pipeline.reading import Reading
from loopwarden.windows.cells import CELL
from loopwarden.windows.clock import STAMP
from loopwarden.windows.timeline import Block


@dataclass(frozen=True)
class Recording:
    """The normal windows of some tags, held in memory."""

    plant: Plant
    tags: Array
    windows: Array
    cells: Array  # By tag and window.
    reading: Reading
    windows_read: int
    _blank: Block

    def cells_of(self, tags: Array) -> Array:
        """By window and tag."""
        return np.ascontiguousarray(self.cells[np.searchsorted(self.tags, tags)].T)

    def block(self, cells: Array, rows: Array | None = None) -> Block:
        """Of these cells, for some windows or all."""
        windows = self.windows if rows is None else self.windows.take(rows)
        return replace(self._blank, windows=windows, cells=cells)

    @property
    def is_unbroken(self) -> Array:
        """For each window: it follows the one before, and lies outside maintenance."""
        times = self.windows["time"]
        mask: Array = np.diff(times, prepend=0) == self.plant.window
        for start, end in self.plant.maintenance_intervals:
            mask &= (times + self.plant.window <= start) | (end < times)
        return mask


def record(plant: Plant, source: Dataset, tags: Array, most: int, progress: Progress) -> Recording:
    """The first `most` windows. The rest is read too, so that what is wrong with it is reported."""
    feed, kept = Feed(plant, source), 0
    windows, cells = np.empty(most, STAMP), np.empty((len(tags), most), CELL)
    for block in feed.blocks(progress, "Reading"):
        count = min(len(block.windows), most - kept)
        windows[kept : kept + count] = block.windows[:count]
        cells[:, kept : kept + count] = block.cells[:count].take(tags, axis=1).T
        kept += count
    return Recording(
        plant, tags, windows[:kept], cells[:, :kept], feed.reading(), feed.windows, block
    )
