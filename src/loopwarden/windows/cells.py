"""What each tag did in each window: the process features of Reis et al., section 2.3.

A cell is one tag in one window. Samples are added to their tag's track as they come, and closing a
window turns every track into a cell, whether or not it had samples.
"""

import math
from collections.abc import Sequence

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.core.plant import Tag
from loopwarden.core.tables import Access

TREND_WINDOWS = 8  # The memory of the recent mean: a jump stays visible for about as long.
_MOST = 0xFFFF

CELL = np.dtype(
    [
        ("value", "f8"),  # The latest, from an earlier window if this one has none.
        ("time", "i8"),  # Of the latest sample.
        ("mean", "f4"),
        ("variation", "f4"),  # The highest sample less the lowest.
        ("trend", "f4"),  # The mean less the recent mean before it.
        ("quiet", "i4"),  # Windows with samples since the value last changed.
        ("samples", "u2"),
        ("changes", "u2"),
        ("writes", "u2"),
        ("invalid", "u2"),  # Samples that were not a finite number. They count nowhere else.
    ]
)
_TRACK = np.dtype(
    [
        ("value", "f8"),
        ("time", "i8"),
        ("total", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("recent", "f8"),
        ("recent_time", "i8"),
        ("pause", "i8"),  # Between the last two windows with samples.
        ("quiet", "i4"),
        ("samples", "i4"),
        ("changes", "i4"),
        ("writes", "i4"),
        ("invalid", "i4"),
        ("source", "u1"),  # The access whose samples give the value.
        ("started", "?"),
        ("has_recent", "?"),
        ("held", "?"),  # It is stored on change, so a value stands until the next.
        ("standing", "?"),  # Its latest sample was good.
    ],
    align=True,
)


class CellMaker:
    """Sums up the samples of each window in a cell for each tag."""

    def __init__(self, tags: Sequence[Tag], window: int) -> None:
        self._tracks = np.zeros(len(tags), _TRACK)
        self._tracks["source"] = [Access.READ if tag.polled else Access.WRITE for tag in tags]
        self._tracks["held"] = [tag.held for tag in tags]
        self._window = window

    def advance(self, samples: Array, stamps: Array, first: int, times: Array) -> Array:
        """Close a window for each of `times`, from `first` on. Samples of the next leave it open.

        `times` has the time of the latest record in each window, or its start if it has none.
        """
        cells = np.empty((len(times), len(self._tracks)), CELL)
        _advance(self._tracks, samples, stamps, first, times, self._window, cells)
        return cells


@stream_kernel
def _advance(
    tracks: Array,
    samples: Array,
    stamps: Array,
    first: int,
    times: Array,
    window: int,
    cells: Array,
) -> None:
    row = 0
    for closed in range(len(cells) + 1):
        while row < len(samples) and stamps[samples[row]["record"]]["window"] == first + closed:
            sample = samples[row]
            _add(tracks[sample["tag"]], sample, stamps[sample["record"]]["time"])
            row += 1
        if closed < len(cells):
            for tag in range(len(tracks)):
                _hold(tracks[tag], times[closed])
                _close(tracks[tag], window, cells[closed, tag])


@stream_kernel
def _add(track: Row, sample: Row, time: int) -> None:
    value = sample["value"]
    track["writes"] += sample["access"] == Access.WRITE
    if sample["access"] != track["source"]:
        return
    track["time"], track["standing"] = time, math.isfinite(value)
    if not track["standing"]:
        track["invalid"] += not track["held"]
        return
    track["changes"] += track["started"] and value != track["value"]
    track["value"], track["started"] = value, True
    if track["samples"]:
        track["total"] += value
        track["low"], track["high"] = min(track["low"], value), max(track["high"], value)
    else:
        track["total"] = track["low"] = track["high"] = value
    track["samples"] += 1


@stream_kernel
def _hold(track: Row, time: int) -> None:
    if track["held"] and track["standing"] and not track["samples"]:
        track["total"] = track["low"] = track["high"] = track["value"]
        track["time"], track["samples"] = time, 1


@stream_kernel
def _close(track: Row, window: int, cell: Row) -> None:
    mean, trend, variation = track["value"], 0.0, 0.0
    if track["samples"]:
        variation = track["high"] - track["low"]
        if variation:
            mean = track["total"] / track["samples"]
        pause = track["time"] - track["recent_time"]
        # The process moved on during an outage, and that is no jump.
        if not track["has_recent"] or not 0 <= pause <= 3 * (track["pause"] + window):
            track["recent"] = mean
        trend = mean - track["recent"]
        track["recent"] += trend / TREND_WINDOWS
        track["quiet"] = 0 if track["changes"] or not track["has_recent"] else track["quiet"] + 1
        track["pause"] = abs(pause) if track["has_recent"] else 0
        track["recent_time"], track["has_recent"] = track["time"], True
    cell["value"], cell["time"], cell["quiet"] = track["value"], track["time"], track["quiet"]
    cell["mean"], cell["variation"], cell["trend"] = mean, variation, trend
    cell["samples"], cell["changes"] = min(track["samples"], _MOST), min(track["changes"], _MOST)
    cell["writes"], cell["invalid"] = min(track["writes"], _MOST), min(track["invalid"], _MOST)
    track["samples"] = track["changes"] = track["writes"] = track["invalid"] = 0
