"""Gives each record a time that can be trusted, and with it a window.

The watermark is the latest time so far. After the first, a record is believed only if the next one
bears it out, so a lone stray never moves the watermark. Two records that agree on a time far from
it are a jump, after which windows start anew. Any other record from the past takes the watermark's
time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.times import SECOND

# A shorter pause of all traffic is judged, as a silence. A longer one is a gap in the recording.
_GAP_SECONDS, _GAP_WINDOWS = 60, 10
# Where values are stored on change, pauses are normal, and a gap is several times the longest.
_GAP_PAUSES, _MOST_GAP_WINDOWS = 3, 100_000
# Translation ports and merged captures reorder packets by far less than this.
_DISORDER_SECONDS, _DISORDER_WINDOWS = 10, 1
_LISTED_JUMPS = 100

STAMP = np.dtype(
    [
        ("time", "i8"),
        ("window", "i8"),  # Counts the windows since the first, without those in gaps.
        ("lap", "i8"),  # Counts the jumps back.
    ]
)
_STATE = np.dtype(
    [
        ("stamp", STAMP),
        ("started", "i8"),
        ("late", "i8"),
        ("strays", "i8"),
        ("jumps", "i8"),
        ("gaps", "i8"),  # The jumps forward, and their lengths.
        ("gap_time", "f8"),
        ("lead", "i8"),
    ]
)


class ClockJump(NamedTuple):
    """A gap in the data, or a step back of its clock."""

    before: int
    after: int


@dataclass(frozen=True)
class ClockReport:
    """What was odd about the times of an input."""

    late: int  # Records that were judged in a later window than their own.
    strays: int
    jump_count: int
    jumps: list[ClockJump]  # The first ones of a hundred, and the latest.
    gaps: int
    gap_seconds: float


class Clock:
    """Stamps each record with a trusted time, its window and its lap."""

    def __init__(self, window: int, longest_pause: int = 0, lead: int = 0) -> None:
        self._window = window
        quiet = min(_GAP_PAUSES * longest_pause, _MOST_GAP_WINDOWS * window)
        self.gap = max(_GAP_SECONDS * SECOND, _GAP_WINDOWS * window, quiet)
        self._state = np.zeros(1, _STATE)
        self._state["lead"] = lead
        self._jumps = np.zeros((_LISTED_JUMPS, 2), np.int64)

    def stamp(self, times: Array, following: int) -> Array:
        """`following` is the time of the record after these, or NONE at the end."""
        stamps = np.empty(len(times), STAMP)
        _stamp(self._state, times, following, self._window, self.gap, stamps, self._jumps)
        return stamps

    def expects(self, time: int) -> bool:
        """Whether a time is so near the watermark that no later record could cast doubt on it."""
        state, near = self._state[0], min(self._window, _DISORDER_SECONDS * SECOND)
        return bool(state["started"] and abs(time - state["stamp"]["time"]) <= near)

    def report(self) -> ClockReport:
        state = self._state[0]
        jumps = [ClockJump(*jump) for jump in self._jumps[: state["jumps"]].tolist()]
        return ClockReport(
            int(state["late"]),
            int(state["strays"]),
            int(state["jumps"]),
            jumps,
            int(state["gaps"]),
            state["gap_time"] / SECOND,
        )


@stream_kernel
def _stamp(
    states: Array, times: Array, following: int, window: int, gap: int, stamps: Array, jumps: Array
) -> None:
    state = states[0]
    latest = state["stamp"]
    for row in range(len(times)):
        after = times[row + 1] if row + 1 < len(times) else following
        _advance(state, times[row], after, window, gap, jumps)
        stamp = stamps[row]
        stamp["time"], stamp["window"] = latest["time"], latest["window"]
        stamp["lap"] = latest["lap"]


@stream_kernel
def _advance(state: Row, time: int, after: int, window: int, gap: int, jumps: Array) -> None:
    latest = state["stamp"]
    disorder = max(_DISORDER_SECONDS * SECOND, _DISORDER_WINDOWS * window)
    watermark = latest["time"]
    ahead = (time + state["lead"]) // window - (watermark + state["lead"]) // window
    if not state["started"]:
        state["started"], latest["time"] = 1, time
    elif time >= watermark:
        if after == NONE:
            is_stray = time - watermark > gap
        else:
            is_stray = time - max(watermark, after) > min(window, disorder)
        if is_stray:
            state["strays"] += 1
        elif time - watermark > gap:
            _jump(state, time, jumps)
        else:
            latest["window"] += ahead
            latest["time"] = time
    elif watermark - time <= disorder:
        state["late"] += ahead < 0
    elif after != NONE and time - disorder <= after < min(watermark - disorder, time + gap):
        latest["lap"] += 1
        _jump(state, time, jumps)
    else:
        state["strays"] += 1


@stream_kernel
def _jump(state: Row, time: int, jumps: Array) -> None:
    latest = state["stamp"]
    row = min(state["jumps"], len(jumps) - 1)
    jumps[row, 0], jumps[row, 1] = latest["time"], time
    state["jumps"] += 1
    state["gaps"] += time > latest["time"]
    state["gap_time"] += max(time - latest["time"], 0)
    latest["window"] += 1
    latest["time"] = time
