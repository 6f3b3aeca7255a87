"""Which symbol may follow which: the logical observer of a loop.

Training shows only some of what is normal, so the orders are not a list of those seen. They follow
from two things, each with a margin: the values at which each switched actuator changes or keeps its
position, and the way and speed at which each setting moves the value.
"""

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.detectors.observer.loops import (
    BANDS,
    BANDS_IN_RANGE,
    LEAST_TRAVEL,
    RANGE_MARGIN,
    SETTINGS,
    SYMBOLS,
)
from loopwarden.detectors.observer.statistics import DOWN, UP

_SWITCHING_MARGIN = 0.1 * BANDS_IN_RANGE
# A new value lies this many mean gaps beyond the extreme of those seen once in e ** 8 times.
_MARGIN_GAPS = 8
_STRIDE_MARGIN = 1.5
_LEAST_STAYS = 8  # A setting that was seen less often may move the value as any other does.
_PASSING_SHARE = 0.1  # Of the mean stay in a setting.
_ROUNDING = 0.01


def possible_orders(loop: Row, statistics: Row) -> Array:
    """By symbol before and symbol after. The diagonal says whether a symbol may last."""
    return (possible_moves(statistics) & possible_positions(loop, statistics).all(axis=0)).reshape(
        SYMBOLS, SYMBOLS
    )


def possible_moves(statistics: Row) -> Array:
    """By setting and band before, and setting and band after."""
    reach = np.ceil(_STRIDE_MARGIN * statistics["stride"]) * (
        statistics["travel"] >= LEAST_TRAVEL / 2
    )
    farthest = max(reach.max(), np.ceil(_STRIDE_MARGIN * statistics["switching_stride"]), 1)
    reach[statistics["stays"] < _LEAST_STAYS] = farthest
    bands = np.arange(BANDS)
    step = bands - bands[:, None]
    possible = np.empty((SETTINGS, BANDS, SETTINGS, BANDS), bool)
    possible[:] = (np.abs(step) <= farthest)[:, None, :]
    for setting, limits in enumerate(reach):
        possible[setting, :, setting] = (-limits[DOWN] <= step) & (step <= limits[UP])
    margin = RANGE_MARGIN * BANDS_IN_RANGE - _ROUNDING
    return possible & _bands(
        statistics["lowest"].min() - margin, statistics["highest"].max() + margin
    )


def possible_positions(loop: Row, statistics: Row) -> Array:
    """For each actuator, indexed as `possible_moves` is."""
    possible = np.ones((len(loop["sense"]), SETTINGS, 1, SETTINGS, BANDS), bool)
    for bit in np.flatnonzero(loop["sense"]).tolist():
        lowest, highest = usual_values(statistics, bit)
        widths = np.fliplr(highest - lowest).diagonal().clip(0)
        margins = _SWITCHING_MARGIN + _MARGIN_GAPS * widths / max(
            statistics["switchings"][bit] / 2, 1
        )
        by_position = _bands(lowest - margins[:, None], highest + margins[:, None])
        position = np.arange(SETTINGS) >> bit & 1
        possible[bit, :, 0] = by_position[np.ix_(position, position)]
    possible |= (_is_passing(statistics)[:, None] & ~np.eye(SETTINGS, dtype=bool))[:, None, :, None]
    return possible


def usual_values(statistics: Row, bit: int) -> tuple[Array, Array]:
    """The lowest and highest value, by an actuator's position before and after a window."""
    position = (np.arange(SETTINGS) >> bit & 1)[:, None]
    counts = (position == np.arange(2)) | ~_is_passing(statistics)[:, None]
    counts = counts & (position == np.arange(2)[:, None, None])
    return (
        np.where(counts, statistics["lowest"][:, bit], np.inf).min(axis=1),
        np.where(counts, statistics["highest"][:, bit], -np.inf).max(axis=1),
    )


def _is_passing(statistics: Row) -> Array:
    """Such a setting lies between one actuator and another that follows it, and ends anywhere."""
    time, stays = statistics["time"], statistics["stays"]
    mask: Array = time * stays.sum() < _PASSING_SHARE * time.sum() * stays
    return mask


def _bands(low: Array, high: Array) -> Array:
    """For each band, whether it reaches into the values from `low` to `high`."""
    bands = np.arange(BANDS)
    reaches: Array = (np.asarray(low)[..., None] <= bands + 1) & (
        bands <= np.asarray(high)[..., None]
    )
    return reaches
