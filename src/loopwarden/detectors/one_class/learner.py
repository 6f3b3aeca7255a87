"""Notes which grid points each tag visits, and fits its SVM on them.

The model keeps the points, which is all that `learn --update` needs of earlier periods.
"""

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.keys import KeyTable
from loopwarden.core.plant import Kind, Plant
from loopwarden.detectors import boundary
from loopwarden.detectors.contract import Earlier, State, windows_to_learn
from loopwarden.detectors.one_class.features import (
    AXES,
    QUIET_WINDOWS,
    Sign,
    features_of,
    unfitted,
)
from loopwarden.detectors.wandering import QUARTERS, wanders
from loopwarden.windows.cells import CELL
from loopwarden.windows.timeline import Block

# The range of a tag that wanders counts only when it is left by a few times its width.
_WANDERING_STRETCH = 18
_POINTS_PER_TAG = 2048  # On average. The units of the features allow about half as many.
_EVERY_PERIOD = (1 << boundary.PERIODS) - 1
GRID_VISIT = np.dtype(
    [("tag", "i4"), ("periods", "i4"), ("value", "f8"), ("trend", "f4"), ("quiet", "i4")]
)


class OneClassLearner:
    """Learns, for each tag by itself, the values, trends and standstills that are normal."""

    def __init__(self, plant: Plant, earlier: Earlier | None = None) -> None:
        self._models, self._windows = unfitted(plant), windows_to_learn(plant, earlier)
        capacity = _POINTS_PER_TAG * (len(self._models) + 8)
        self._points = KeyTable(2, capacity)
        self._periods = np.zeros(capacity, np.int16)
        # The number, sum and sum of squares of each tag's values, in each quarter.
        self._moments = np.zeros((3, QUARTERS, len(self._models)), np.int64)
        self._is_first = np.ones(len(self._models), bool)
        if earlier:
            self._recall(earlier)

    def _recall(self, earlier: Earlier) -> None:
        tags, old = self._models["tag"], earlier.state["models"]
        self._is_first = ~np.isin(tags, old["tag"])
        self._models["wanders"] = np.isin(tags, old["tag"][old["wanders"] == 1])
        profiles = earlier.plant.profiles
        constants = np.zeros(len(profiles), GRID_VISIT)
        constants["tag"], constants["periods"] = np.arange(len(profiles)), _EVERY_PERIOD
        constants["value"] = profiles["low"]
        visits = np.append(earlier.state["visits"], constants[profiles["kind"] == Kind.CONSTANT])
        visits = _with_standstills(visits[np.isin(visits["tag"], tags)], earlier.plant)
        cells = np.zeros(len(visits), CELL)
        cells["mean"] = visits["value"]
        for name in ("value", "trend", "quiet"):
            cells[name] = visits[name]
        models = np.searchsorted(tags, visits["tag"])
        self._visit(models, features_of(cells, self._models[models]), visits["periods"])

    def _visit(self, models: Array, features: Array, periods: Array) -> Array:
        grid = np.zeros((len(features), 4), np.int16)
        grid[:, :AXES] = np.clip(np.rint(features / boundary.GRID), -0x7FFF, 0x7FFF)
        points = self._points.add(models, grid.view(np.int64)[:, 0])
        np.bitwise_or.at(
            self._periods, points[points != NONE], periods[points != NONE].astype(np.int16)
        )
        return grid

    def observe(self, block: Block) -> None:
        cells = block.cells.take(self._models["tag"], axis=1)
        rows, models = np.nonzero(cells["samples"])
        progress = block.windows["window"][rows] / self._windows
        periods = 1 << (progress * boundary.PERIODS).astype(np.int16)
        grid = self._visit(models, features_of(cells, self._models)[rows, models], periods)
        places = (progress * QUARTERS).astype(np.int64) * len(self._models) + models
        values = grid[:, Sign.UNUSUAL_READING].astype(np.int64)
        for power, moment in enumerate(self._moments):
            np.add.at(moment.reshape(-1), places, values**power)

    def finish(self) -> State:
        models, owners = self._models, self._points.keys[:, 0]
        grid = self._points.keys[:, 1:].copy().view(np.int16)[:, :AXES] * boundary.GRID
        visits = self._visits(owners, grid)
        is_new_wanderer = self._is_first & wanders(*self._moments.astype(np.float64))
        models["wanders"] |= is_new_wanderer & (models["reads_mean"] == 1)
        order = np.argsort(owners, kind="stable")
        edges = np.searchsorted(owners[order], np.arange(len(models) + 1))
        vectors, weights = [np.empty((0, AXES))], [np.empty(0)]
        end = 0
        for model, first, last in zip(models, edges, edges[1:], strict=False):
            rows = order[first:last]
            points = grid[rows]
            if model["wanders"]:
                points[:, Sign.UNUSUAL_READING] /= _WANDERING_STRETCH
                model["per_unit"][Sign.UNUSUAL_READING] /= _WANDERING_STRETCH
            fitted = boundary.fit(points, self._periods[rows])
            model["first"], end = end, end + len(fitted.weights)
            model["end"], model["threshold"] = end, fitted.threshold
            vectors.append(fitted.vectors)
            weights.append(fitted.weights)
        return {
            "models": models,
            "vectors": np.vstack(vectors),
            "weights": np.hstack(weights),
            "visits": visits,
        }

    def _visits(self, owners: Array, grid: Array) -> Array:
        """The grid points in the plant's own units, since an update may change the scales."""
        models = self._models[owners]
        value, trend, quiet = (grid / np.where(models["per_unit"], models["per_unit"], 1)).T
        visits = np.zeros(len(owners), GRID_VISIT)
        visits["tag"], visits["periods"] = models["tag"], self._periods[: len(owners)]
        visits["value"], visits["trend"] = models["origin"] + value, trend
        visits["quiet"] = np.rint(QUIET_WINDOWS * (2**quiet - 1))
        return visits


def _with_standstills(visits: Array, plant: Plant) -> Array:
    """A tag without a rhythm kept no quiet times. It may rest for as long as it ever did."""
    resting = visits[~plant.has_rhythm[visits["tag"]]]
    longest = plant.profiles["longest_quiet"][resting["tag"]]
    doublings = np.arange(0, np.log2(1 + longest.max(initial=0) / QUIET_WINDOWS) + 1, boundary.GRID)
    rests = np.repeat(resting[:, None], len(doublings), axis=1)
    rests["quiet"] = np.minimum(QUIET_WINDOWS * (2**doublings - 1), longest[:, None])
    return np.append(visits, rests)
