"""What relations are made of: each tag now, a window ago, and on average over the recent past."""

import math
from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel
from loopwarden.windows.timeline import Block

RECENT_WINDOWS = 16
_WARM_UP = 3 * RECENT_WINDOWS
_LONGEST_HOLE = 2  # Windows without a sample that the recent mean can step over.


class Lag(IntEnum):
    """The time at which a term of a relation takes its tag."""

    NOW = 0
    BEFORE = 1
    RECENT = 2


SIGNAL = np.dtype(
    [
        ("tag", "i8"),
        ("accuracy", "f8"),
        ("switches_at", "f8"),  # Above this a pump or valve is on. NaN for a measurement.
        ("wanders", "i8"),  # Its level drifts, so relations are about its steps.
        ("is_io", "i8"),  # It is a field of an I/O stream.
    ]
)
_MEMORY = np.dtype(
    [("raw", "f8"), ("value", "f8"), ("recent", "f8"), ("age", "i8"), ("hole", "i8")]
)


class Reader:
    """Takes the values of some tags out of blocks."""

    def __init__(self, tags: Array, window: int) -> None:
        self._tags, self._window = tags, window
        self._latest = 0

    def read(self, block: Block) -> tuple[Array, Array]:
        """Values by window and tag, NaN where there is none, and the windows after a gap."""
        values = block.cells["mean"].take(self._tags, axis=1)
        values[(block.cells["samples"].take(self._tags, axis=1) == 0) | np.isinf(values)] = np.nan
        times = block.windows["time"]
        breaks = np.diff(times, prepend=self._latest) != self._window
        self._latest = int(times[-1])
        return values, breaks


class History:
    """Turns each window's values into terms, carrying the past from block to block."""

    def __init__(self, signals: Array) -> None:
        self._signals, self._memory = signals, np.zeros(len(signals), _MEMORY)

    def advance(self, values: Array, breaks: Array) -> Array:
        """By window, then by signal and lag: column `3 * signal + lag`."""
        terms = np.empty((*values.shape, len(Lag)))
        _advance(self._signals, self._memory, values, breaks, terms)
        return terms.reshape(len(values), -1)


@stream_kernel
def _advance(signals: Array, memory: Array, values: Array, breaks: Array, terms: Array) -> None:
    for row in range(len(values)):
        for signal in range(len(signals)):
            kept, raw = memory[signal], values[row, signal]
            if breaks[row]:
                kept["raw"] = kept["value"] = math.nan
                kept["age"] = 0
            value = raw - kept["raw"] if signals[signal]["wanders"] else raw
            if math.isnan(value):
                kept["hole"] += 1
                kept["age"] *= kept["hole"] <= _LONGEST_HOLE
            else:
                # What was missed is taken to have been like this value.
                share = 1 - (1 - 1 / RECENT_WINDOWS) ** (kept["hole"] + 1)
                kept["recent"] += (value - kept["recent"]) * (share if kept["age"] else 1)
                kept["age"], kept["hole"] = kept["age"] + 1, 0
            is_warm = kept["age"] > _WARM_UP and not kept["hole"]
            terms[row, signal, Lag.NOW.value] = value
            terms[row, signal, Lag.BEFORE.value] = kept["value"]
            terms[row, signal, Lag.RECENT.value] = kept["recent"] if is_warm else math.nan
            kept["raw"], kept["value"] = raw, value
