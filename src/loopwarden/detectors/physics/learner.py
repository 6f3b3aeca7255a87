"""Keeps a bounded sample of the training rows, and finds relations in it.

Long training is sampled in stretches: some evenly spread, those in which a state changes that
rarely does, and those that a first fit explains worst. So a rare stop is among them. The model
keeps the sample for `learn --update`.
"""

import heapq
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from loopwarden.base.arrays import NONE, Array
from loopwarden.core.plant import Kind, Plant
from loopwarden.detectors.contract import Earlier, State, windows_to_learn
from loopwarden.detectors.physics import relations
from loopwarden.detectors.physics.fitting import LEAST_ROWS, Sample
from loopwarden.detectors.physics.relations import LAGS, RELATION
from loopwarden.detectors.physics.search import find_relations
from loopwarden.detectors.physics.signals import SIGNAL, History, Reader
from loopwarden.detectors.wandering import QUARTERS, wanders
from loopwarden.protocols import registry
from loopwarden.windows.timeline import Block

_ACCURACY = 0.0025  # Of a reading's size.
_LONGEST_INTERVAL = 1.5  # Windows. A tag that is sampled less often has no window before.
_GROUP = 600  # Relations are sought among this many neighbouring tags.
_STRETCH_ROWS = 512
_KEPT_VALUES, _LEAST_STRETCHES = 1 << 22, 4  # Of each period.
_RARE_CHANGES = 8
_KEPT_PERIODS = 6  # The first and the latest.


class _Stretch(NamedTuple):
    number: int
    values: Array
    breaks: Array


class PhysicsLearner:
    """Keeps a sample of training, and then searches it for relations between tags."""

    def __init__(self, plant: Plant, earlier: Earlier | None = None) -> None:
        self._plant, self._earlier = plant, earlier
        profiles = plant.profiles
        is_used = np.isin(profiles["kind"], (Kind.MEASUREMENT, Kind.STATE))
        is_used &= (profiles["interval"] <= _LONGEST_INTERVAL) & (
            profiles["high"] > profiles["low"]
        )
        self._tags = np.flatnonzero(is_used)
        is_rare = (profiles["kind"] == Kind.STATE) & (profiles["changed"] <= _RARE_CHANGES)
        self._is_rare = is_rare[self._tags]
        self._reader = Reader(self._tags, plant.window)
        self._room = max(_KEPT_VALUES // max(len(self._tags), 1) // _STRETCH_ROWS, _LEAST_STRETCHES)
        stretches = -(-windows_to_learn(plant, earlier) // _STRETCH_ROWS)
        self._stride = 1 if stretches <= self._room else -(-2 * stretches // self._room)
        self._open = _Stretch(0, np.empty((0, len(self._tags)), np.float32), np.empty(0, bool))
        self._even: list[_Stretch] = []
        self._first: list[_Stretch] = []  # Waiting for the first fit.
        self._first_fit: tuple[History, Array] | None = None
        self._hardest: list[tuple[float, _Stretch]] = []

    def observe(self, block: Block) -> None:
        if not len(block.windows) or not len(self._tags):
            return
        number, *held = self._open
        values, breaks = map(np.concatenate, zip(held, self._reader.read(block), strict=True))
        while len(values) >= _STRETCH_ROWS:
            self._keep(_Stretch(number, values[:_STRETCH_ROWS].copy(), breaks[:_STRETCH_ROWS]))
            number, values, breaks = number + 1, values[_STRETCH_ROWS:], breaks[_STRETCH_ROWS:]
        self._open = _Stretch(number, values, breaks)

    def _keep(self, stretch: _Stretch) -> None:
        if stretch.number % self._stride == 0:
            self._even.append(stretch)
        if self._stride == 1:
            return
        self._first.append(stretch)
        if self._first_fit is None and 4 * len(self._first) >= self._room:
            values, breaks = _joined(self._first)
            signals, found = self._search(values, breaks, np.zeros(len(values), np.int64))
            self._first_fit = History(signals), found
        while self._first_fit and self._first:
            self._rank(self._first.pop(0), *self._first_fit)

    def _rank(self, stretch: _Stretch, history: History, found: Array) -> None:
        errors = np.empty((len(stretch.values), len(found)))
        relations.measure(found, history.advance(stretch.values, stretch.breaks), errors)
        if stretch.number % self._stride:
            hardness = (relations.peaks(errors, stretch.breaks) / found["threshold"]).max(initial=0)
            states = stretch.values[:, self._is_rare]
            if (np.fmax.reduce(states) > np.fmin.reduce(states)).any():
                hardness = np.inf
            heapq.heappush(self._hardest, (float(hardness), stretch))
            if len(self._hardest) > self._room // 2:
                heapq.heappop(self._hardest)

    def finish(self) -> State:
        if len(self._open.values):
            self._keep(self._open)
        kept = sorted([*self._even, *(stretch for _, stretch in self._hardest)])
        values, breaks = _joined(kept or [self._open])
        periods = np.zeros(len(values), np.int64)
        if self._earlier:
            old_values, old_breaks, old_periods = self._earlier_rows(self._earlier)
            values, breaks = np.vstack([old_values, values]), np.append(old_breaks, breaks)
            periods = np.append(old_periods, periods + old_periods.max(initial=NONE) + 1)
        signals, found = self._search(values, breaks, periods)
        return {
            "signals": signals,
            "relations": found,
            "values": values,
            "breaks": breaks,
            "periods": periods.astype(np.int8),
        }

    def _earlier_rows(self, earlier: Earlier) -> tuple[Array, Array, Array]:
        state, profiles = earlier.state, earlier.plant.profiles
        periods = state["periods"].astype(np.int64)
        rows = np.flatnonzero((periods != 1) | (periods.max(initial=0) + 1 < _KEPT_PERIODS))
        values = np.full((len(rows), len(self._tags)), np.nan, np.float32)
        for column, tag in enumerate(self._tags[self._tags < len(profiles)]):
            if profiles["kind"][tag] == Kind.CONSTANT:
                values[:, column] = profiles["low"][tag]
        _, new, old = np.intersect1d(self._tags, state["signals"]["tag"], return_indices=True)
        values[:, new] = state["values"][np.ix_(rows, old)]
        return values, state["breaks"][rows], np.unique(periods[rows], return_inverse=True)[1]

    def _search(self, values: Array, breaks: Array, periods: Array) -> tuple[Array, Array]:
        profiles = self._plant.profiles[self._tags]
        is_state = profiles["kind"] == Kind.STATE
        signals = np.zeros(len(self._tags), SIGNAL)
        signals["tag"] = self._tags
        if self._plant.has_traffic:
            locations = (self._plant.tags[tag].location for tag in self._tags)
            signals["is_io"] = [registry.space_of(each).is_io for each in locations]
        signals["accuracy"] = _ACCURACY * np.maximum(-profiles["low"], profiles["high"])
        signals["switches_at"] = np.where(
            is_state, (profiles["low"] + profiles["high"]) / 2, np.nan
        )
        found = [np.empty(0, RELATION)]
        if len(values) < LEAST_ROWS:
            return signals, found[0]
        signals["wanders"] = ~is_state & _wandering(values[periods == 0])
        for group in np.array_split(np.arange(len(signals)), len(signals) // _GROUP + 1):
            terms = History(signals[group]).advance(values.take(group, axis=1), breaks)
            with threadpool_limits(1):  # On such small matrices, threads only wait for each other.
                own = find_relations(Sample(signals[group], terms.T.copy(), breaks, periods))
            for name in ("target", "terms", "switch"):
                own[name][own[name] != NONE] += LAGS * group[0]
            found.append(own)
        return signals, np.concatenate(found)


def _joined(stretches: list[_Stretch]) -> tuple[Array, Array]:
    numbers, values, breaks = zip(*stretches, strict=True)
    joined = np.concatenate(breaks)
    joined[_STRETCH_ROWS * (np.flatnonzero(np.diff(numbers) > 1) + 1)] = True
    return np.vstack(values), joined


def _wandering(values: Array) -> Array:
    quarters = np.array_split(values.astype(np.float64), QUARTERS)
    moments = [
        [
            np.count_nonzero(~np.isnan(part), axis=0),
            np.nansum(part, axis=0),
            np.nansum(part**2, axis=0),
        ]
        for part in quarters
    ]
    return wanders(*np.array(moments).swapaxes(0, 1))
