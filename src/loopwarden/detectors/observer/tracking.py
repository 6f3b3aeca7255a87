"""Turns the values of a loop's tags into its state, a window at a time."""

import math

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.core.plant import Plant
from loopwarden.detectors.observer.loops import (
    BANDS,
    CELLS,
    CELLS_PER_BAND,
    FIRST_ACTUATOR,
    FIRST_STOP_TAG,
    LEAST_TRAVEL,
    MAX_ACTUATORS,
    MAX_STOP_TAGS,
    MEASUREMENT,
)
from loopwarden.windows.timeline import Block

_LARGEST_VALUE = 1e30  # Sums of more would not fit in 32 bits.
_RESTART_WINDOWS = 3  # After a stop, the tags of a loop may wake at different times.
_TRACK = np.dtype([("state", "i8"), ("anchor", "f8"), ("asleep", "i8")])


class LoopReader:
    """Takes the values of some tags out of blocks."""

    def __init__(self, plant: Plant, tags: Array) -> None:
        self._tags, self._window, self._latest = tags, plant.window, 0
        # A value stands for about as long again as its tag is usually left unread.
        self._patience = np.ceil(2 * plant.profiles["interval"][tags] - 2)

    def read(self, block: Block) -> tuple[Array, Array]:
        """Values by tag and window, NaN if stale or just after a gap; and where those gaps are."""
        cells, times = block.cells.take(self._tags, axis=1), block.windows["time"]
        breaks = np.diff(times, prepend=self._latest) != self._window
        self._latest = int(times[-1])
        ages = times[:, None] // self._window - cells["time"] // self._window
        is_known = (cells["samples"] > 0) | (ages > 0) & (ages <= self._patience)
        is_known &= ~breaks[:, None] & (np.abs(cells["value"]) <= _LARGEST_VALUE)
        return np.where(is_known, cells["value"], np.nan).T.astype(np.float32, order="C"), breaks


class Tracker:
    """Follows the state of each loop from block to block."""

    def __init__(self, loops: Array, tags: Array) -> None:
        """`tags` are those of the rows of values that will be given, in ascending order."""
        self._loops = loops
        self._rows = np.where(loops["tags"] == NONE, NONE, np.searchsorted(tags, loops["tags"]))
        self._tracks = np.zeros(len(loops), _TRACK)
        self._tracks["state"] = NONE

    def follow(self, values: Array) -> Array:
        """By loop and window, `setting * CELLS + cell`; NONE if a value is NaN or it is stopped."""
        states = np.empty((len(self._loops), values.shape[1]), np.int16)
        _follow(self._loops, self._rows, values, self._tracks, states)
        return states


@stream_kernel
def _follow(loops: Array, rows: Array, values: Array, tracks: Array, states: Array) -> None:
    for number in range(len(loops)):
        loop, own, track = loops[number], rows[number], tracks[number]
        for window in range(values.shape[1]):
            if _is_stopped(loop, own, values, window):
                track["asleep"] = _RESTART_WINDOWS + 1
            track["asleep"] = max(track["asleep"] - 1, 0)
            setting = _setting(loop, own, values, window)
            bands = (values[own[MEASUREMENT], window] - loop["origin"]) / loop["band_width"]
            if track["asleep"] or setting == NONE or math.isnan(bands):
                track["state"] = NONE
            else:
                _move(track, setting, min(max(bands, 0.0), BANDS))
            states[number, window] = track["state"]


@stream_kernel
def _move(track: Row, setting: int, bands: float) -> None:
    state = setting * CELLS + min(int(bands * CELLS_PER_BAND), CELLS - 1)
    has_switched = track["state"] == NONE or track["state"] // CELLS != setting
    if has_switched or (state != track["state"] and abs(bands - track["anchor"]) >= LEAST_TRAVEL):
        track["state"], track["anchor"] = state, bands


@stream_kernel
def _setting(loop: Row, rows: Array, values: Array, window: int) -> int:
    setting = 0
    for bit in range(MAX_ACTUATORS):
        if rows[FIRST_ACTUATOR + bit] != NONE:
            value = values[rows[FIRST_ACTUATOR + bit], window]
            if math.isnan(value):
                return NONE
            setting |= (value > loop["middle"][FIRST_ACTUATOR + bit]) << bit
    return setting


@stream_kernel
def _is_stopped(loop: Row, rows: Array, values: Array, window: int) -> bool:
    for place in range(MAX_STOP_TAGS):
        if rows[FIRST_STOP_TAG + place] == NONE:
            return place > 0
        value = values[rows[FIRST_STOP_TAG + place], window]
        is_on = value > loop["middle"][FIRST_STOP_TAG + place]
        if math.isnan(value) or is_on != loop["stopped_when_on"][place]:
            return False
    return True
