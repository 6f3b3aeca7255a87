"""Finds the lessons that hostile traffic has to offer: who stood out, in what, and when."""

import hashlib
from collections.abc import Callable

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable
from loopwarden.detectors.incremental.classifier import Classifier
from loopwarden.detectors.incremental.lessons import Lesson
from loopwarden.detectors.incremental.peaks import Peaks
from loopwarden.windows.timeline import Block
from loopwarden.windows.traffic import Count

_MOST_PAIRS = 1 << 14  # Of a visitor and a column. Further visitors count as one.
_CROWD = "many visitors"
_SIGHTING = np.dtype([("start", "i8"), ("end", "i8"), ("windows", "i8")])


class Evidence:
    """Watches hostile traffic for what stands out, and offers it as lessons."""

    def __init__(self, classifier: Classifier) -> None:
        self._features, self._limits = classifier.features, classifier.limits
        self._pairs, self._peaks = KeyTable(2, _MOST_PAIRS), Peaks()
        self._sightings = np.zeros(_MOST_PAIRS + self._features.width, _SIGHTING)
        self._sightings["start"] = np.iinfo(np.int64).max
        self.windows = 0

    def observe(self, block: Block) -> None:
        self.windows += len(block.windows)
        entries = self._features.standing_out(block, self._limits)
        entries = entries[self._is_fresh(block, entries)]
        traffic = block.traffic.ravel()[entries["example"]]
        keys = self._pairs.add(self._culprits(traffic, entries["column"]), entries["column"])
        keys = np.where(keys == NONE, _MOST_PAIRS + entries["column"], keys)
        self._peaks.observe(entries, keys)
        np.minimum.at(self._sightings["start"], keys, traffic["time"])
        np.maximum.at(self._sightings["end"], keys, traffic["time"])
        np.add.at(self._sightings["windows"], keys, 1)

    def _is_fresh(self, block: Block, entries: Array) -> Array:
        """A value that lingers from an earlier window is not the doing of who talks now."""
        tags = self._features.tags_of(entries["column"])
        is_fresh: Array = tags < 0
        rows = entries["example"][~is_fresh] // block.traffic.shape[1]
        cells = block.cells[rows, tags[~is_fresh]]
        is_fresh[~is_fresh] = (cells["samples"] > 0) | (cells["writes"] > 0)
        return is_fresh

    def _culprits(self, traffic: Array, columns: Array) -> Array:
        counts = np.where(columns < self._features.first_trait, columns % len(Count), NONE)
        is_writing = np.isin(counts, (NONE, Count.WRITES, Count.ADDRESSES_WRITTEN))
        return np.select(
            [counts == Count.EXCEPTIONS, is_writing & (traffic["counts"][:, Count.WRITES] > 0)],
            [traffic["refused"], traffic["writer"]],
            traffic["busiest"],
        )

    def lessons(self, source_at: Callable[[int], str], approved: bool) -> list[Lesson]:
        """In order of time. Of those that began together, the one that stood out most is first."""
        features, found = self._features, []
        for key, window in self._peaks.windows.items():
            (start, end, windows), column = self._sightings[key].tolist(), int(window["column"][0])
            visitor = _CROWD
            if key < _MOST_PAIRS:
                visitor = features.plant.hosts.address(self._pairs.keys[key, 0])
            # Not the column, which an update moves.
            measure = column - features.first_trait if features.tag_name(column) else ~column
            lesson = Lesson(
                id=hashlib.sha256(repr((visitor, start, measure)).encode()).hexdigest()[:8],
                source=source_at(start),
                visitor=visitor,
                start=start,
                end=end,
                windows=windows,
                peak=tuple(window[["column", "amount"]].tolist()),
                seen=features.describe(column),
                approved=approved,
            )
            found.append((start, -window["excess"][0], column, lesson))
        return [each[-1] for each in sorted(found, key=lambda each: each[:-1])]
