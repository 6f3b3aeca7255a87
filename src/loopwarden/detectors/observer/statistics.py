"""What a loop did in training, as counts and extremes to which a later period can be added.

Values are in bands, and times in windows.
"""

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.detectors.observer.loops import (
    BANDS,
    CELLS,
    CELLS_PER_BAND,
    MAX_ACTUATORS,
    SETTINGS,
    SYMBOLS,
)

DOWN, UP = 0, 1
STATES = SETTINGS * CELLS

STATISTICS = np.dtype(
    [
        ("time", "i8", SETTINGS),
        # By setting, actuator, and that actuator's position a window later: the values seen.
        ("lowest", "f8", (SETTINGS, MAX_ACTUATORS, 2)),
        ("highest", "f8", (SETTINGS, MAX_ACTUATORS, 2)),
        ("switchings", "i8", MAX_ACTUATORS),
        # By setting and direction: the most that the value moved in one window, and in one stay.
        ("stride", "f8", (SETTINGS, 2)),
        ("travel", "f8", (SETTINGS, 2)),
        ("switching_stride", "f8"),
        ("stays", "i8", SETTINGS),  # Those of more than one window, which show how it moves.
        ("longest", "i8", SYMBOLS),
        # By setting: the number, sum and sum of squares of the times from one band to another.
        ("crossings", "f8", (SETTINGS, 3)),
        ("absences", "f8", 3),  # The same for the times for which it was stopped or not known.
        ("turns", "f8", (2, 3)),  # And for the first actuator's stays in each position.
    ]
)


def no_statistics(loops: int) -> Array:
    statistics = np.zeros(loops, STATISTICS)
    statistics["lowest"], statistics["highest"] = np.inf, -np.inf
    return statistics


def steps_from(listed: Array) -> Array:
    """How often a loop went from each state to each, or kept it, from a window to the next."""
    steps = np.zeros(STATES * STATES, np.int32)
    np.add.at(steps, *listed.T)
    return steps.reshape(STATES, STATES)


def listed_steps(steps: Array) -> Array:
    """Rows of a place and a count. The square takes 400 kB, and is nearly empty."""
    places = np.flatnonzero(steps)
    return np.column_stack([places, steps.ravel()[places]]).astype(np.int32)


def stacked_steps(lists: list[Array]) -> Array:
    """By loop, filled up with counts of 0."""
    table = np.zeros((len(lists), max(map(len, lists), default=0), 2), np.int32)
    for rows, listed in zip(table, lists, strict=True):
        rows[: len(listed)] = listed
    return table


def add_period(statistics: Row, steps: Array, states: Array, bands: Array) -> None:
    """Add the states of one loop and its values, by window."""
    _add(statistics, steps, states, np.clip(bands, 0, BANDS))
    absences = np.diff(np.flatnonzero(states != NONE)) - 1
    statistics["absences"] += _moments(absences[absences > 0])
    positions = np.where(states == NONE, NONE, states // CELLS & 1)
    starts = np.flatnonzero(np.diff(positions)) + 1
    is_whole = (positions[starts[:-1] - 1] != NONE) & (positions[starts[1:]] != NONE)
    for position in (0, 1):
        is_counted = is_whole & (positions[starts[:-1]] == position)
        statistics["turns"][position] += _moments(np.diff(starts)[is_counted])


def _moments(times: Array) -> Array:
    return np.array([np.sum(times.astype(float) ** power) for power in range(3)])


@stream_kernel
def _add(statistics: Row, steps: Array, states: Array, bands: Array) -> None:
    low = high = bands[0]
    dwell, by_crossing, is_counted = 0, False, False
    for window in range(1, len(states)):
        before, state, value = states[window - 1], states[window], bands[window]
        if before == NONE or state == NONE:
            low, high, dwell, by_crossing = value, value, 0, False
            continue
        setting, step = before // CELLS, value - bands[window - 1]
        steps[before, state] += 1
        statistics["time"][setting] += 1
        _note_positions(statistics, setting, state // CELLS, value)
        has_switched = state // CELLS != setting
        if has_switched:
            statistics["switching_stride"] = max(statistics["switching_stride"], abs(step))
            low, high, is_counted = value, value, False
        else:
            statistics["stays"][setting] += not is_counted
            is_counted = True
            low, high = min(low, value), max(high, value)
            _widen(statistics["stride"][setting], -step, step)
            _widen(statistics["travel"][setting], high - value, value - low)

        symbol, dwell = before // CELLS_PER_BAND, dwell + 1
        statistics["longest"][symbol] = max(statistics["longest"][symbol], dwell)
        if state // CELLS_PER_BAND != symbol:
            if by_crossing and not has_switched:
                _count(statistics["crossings"][setting], dwell)
            dwell, by_crossing = 0, not has_switched


@stream_kernel
def _note_positions(statistics: Row, before: int, after: int, value: float) -> None:
    for bit in range(MAX_ACTUATORS):
        place = before, bit, after >> bit & 1
        statistics["lowest"][place] = min(statistics["lowest"][place], value)
        statistics["highest"][place] = max(statistics["highest"][place], value)
        statistics["switchings"][bit] += (before ^ after) >> bit & 1


@stream_kernel
def _widen(extremes: Array, down: float, up: float) -> None:
    extremes[DOWN], extremes[UP] = max(extremes[DOWN], down), max(extremes[UP], up)


@stream_kernel
def _count(moments: Array, time: int) -> None:
    for power in range(len(moments)):
        moments[power] += float(time) ** power
