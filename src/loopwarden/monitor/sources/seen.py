"""Which values of overlapping exports have been judged.

Time is kept as stretches without a gap, each with every tag's latest value in it. With a single
latest time, one row dated next year would hide all that follow.
"""

from typing import Any

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.times import SECOND
from loopwarden.core.plant import Plant
from loopwarden.core.rows import Rows

_GAP_SECONDS, _GAP_WINDOWS = 60, 10
_KEPT_GAPS = 4  # The widest, and as many of the latest. The stretches around others become one.


class Seen:
    """Tells the values of an export that no earlier one had."""

    def __init__(self, plant: Plant, record: dict[str, Any]) -> None:
        self._names = [tag.name for tag in plant.tags]
        self._gap = max(_GAP_SECONDS * SECOND, _GAP_WINDOWS * plant.window)
        self._starts = np.array(record.get("starts", [0]), np.int64)
        latest, never = record.get("latest", {}), [0] * len(self._starts)
        self._latest = np.array([latest.get(name, never) for name in self._names], np.int64).T

    def record(self) -> dict[str, Any]:
        latest = dict(zip(self._names, self._latest.T.tolist(), strict=True))
        return {"starts": self._starts.tolist(), "latest": latest}

    def take(self, rows: Rows) -> Array:
        """The samples that are new. From now on they are not."""
        self._begin_stretches(rows.times)
        times, tags = rows.times[rows.samples["record"]], rows.samples["tag"]
        stretches = self._stretches(times)
        is_new = times > self._latest[stretches, tags]
        np.maximum.at(self._latest, (stretches, tags), times)
        kept = np.append(0, 1 + _kept(self._starts[1:] - self._ends()[:-1]))
        self._starts, self._latest = self._starts[kept], np.maximum.reduceat(self._latest, kept)
        samples: Array = rows.samples[is_new]
        return samples

    def _ends(self) -> Array:
        ends: Array = np.maximum(self._starts, self._latest.max(axis=1))
        return ends

    def _stretches(self, times: Array) -> Array:
        return np.searchsorted(self._starts[1:], times, "right")

    def _begin_stretches(self, times: Array) -> None:
        gaps = times - np.maximum(self._ends()[self._stretches(times)], np.append(0, times[:-1]))
        wide = np.flatnonzero(gaps > self._gap)
        starts = times[wide[_kept(gaps[wide])]]
        places = np.searchsorted(self._starts, starts)
        self._starts = np.insert(self._starts, places, starts)
        self._latest = np.insert(self._latest, places, 0, axis=0)


def _kept(gaps: Array) -> Array:
    return np.union1d(np.argsort(gaps)[-_KEPT_GAPS:], np.arange(len(gaps))[-_KEPT_GAPS:])
