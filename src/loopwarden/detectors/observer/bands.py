"""Lays a loop's bands over the range of its measurement, and again when that range has grown."""

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.detectors.observer.loops import (
    BANDS,
    BANDS_IN_RANGE,
    CELLS,
    CELLS_PER_BAND,
    RANGE_MARGIN,
    SETTINGS,
    value_at,
)

_SPIKE_SHARE, _SPIKE_REACH = 0.001, 0.25
_LEAST_GROWTH = 0.02  # Of the range.
_RANGE_START = 1 + RANGE_MARGIN * BANDS_IN_RANGE


def range_of(values: Array) -> tuple[float, float]:
    """Without spikes."""
    low, usual_low, usual_high, high = np.nanquantile(
        values, [0, _SPIKE_SHARE, 1 - _SPIKE_SHARE, 1]
    )
    reach = _SPIKE_REACH * (usual_high - usual_low) or np.inf
    return max(low, usual_low - reach), min(high, usual_high + reach)


def lay_bands(loop: Row, low: float, high: float) -> None:
    loop["band_width"] = (high - low) / BANDS_IN_RANGE
    loop["origin"] = low - _RANGE_START * loop["band_width"]


def make_room(loop: Row, statistics: Row, steps: Array, values: Array) -> None:
    """Widen the bands if `values` need it, and carry what was counted over to the new ones."""
    if not np.isfinite(values).any():
        return
    old_low, old_high = value_at(loop, np.array([_RANGE_START, _RANGE_START + BANDS_IN_RANGE]))
    low, high = range_of(values)
    low, high = min(low, old_low), max(high, old_high)
    scale = (old_high - old_low) / (high - low)
    if scale > 1 - _LEAST_GROWTH:
        return
    old_origin = loop["origin"]
    lay_bands(loop, low, high)
    shift = (old_origin - loop["origin"]) / loop["band_width"]

    for name in ("lowest", "highest"):
        statistics[name] = statistics[name] * scale + shift
    for name in ("stride", "travel", "switching_stride"):
        statistics[name] *= scale
    statistics["crossings"] /= scale ** np.arange(3)

    # A stay in a wider band lasts as long as those in the old bands that it covers.
    edges, bands = np.arange(BANDS + 1)[:, None] * scale + shift, np.arange(BANDS)
    overlap = np.diff(edges.clip(bands, bands + 1), axis=0) / scale
    longest = statistics["longest"].reshape(SETTINGS, BANDS, 1)
    stays = np.maximum((longest * overlap).sum(axis=1), (longest * (overlap > 0)).max(axis=1))
    statistics["longest"] = np.ceil(stays).ravel()

    cells = ((np.arange(CELLS) + 0.5) * scale + shift * CELLS_PER_BAND).astype(int)
    states = np.add.outer(np.arange(SETTINGS) * CELLS, cells.clip(0, CELLS - 1)).ravel()
    counted, steps[:] = steps.copy(), 0
    np.add.at(steps, (states[:, None], states), counted)
