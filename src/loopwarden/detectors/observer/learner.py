"""Finds the loops in the first stretch of training, and counts their statistics in all of it."""

from itertools import compress

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.core.plant import Kind, Plant
from loopwarden.detectors.contract import Earlier, State, windows_to_learn
from loopwarden.detectors.observer.bands import make_room
from loopwarden.detectors.observer.discovery import LEAST_SWITCHINGS, Stretch, find_loops
from loopwarden.detectors.observer.loops import (
    FIRST_STOP_TAG,
    LOOP,
    MEASUREMENT,
    SYMBOLS,
    tags_of,
)
from loopwarden.detectors.observer.statistics import (
    add_period,
    listed_steps,
    no_statistics,
    stacked_steps,
    steps_from,
)
from loopwarden.detectors.observer.tracking import LoopReader, Tracker
from loopwarden.windows.timeline import Block

_STRETCH_VALUES = 1 << 25  # 130 MB: a week of 50 tags by the second.


class ObserverLearner:
    """Finds the control loops, and notes how each moves and switches."""

    def __init__(self, plant: Plant, earlier: Earlier | None = None) -> None:
        kinds = plant.profiles["kind"]
        self._loops = earlier.state["loops"] if earlier else np.zeros(0, LOOP)
        self._statistics = earlier.state["statistics"] if earlier else no_statistics(0)
        self._steps = list(earlier.state["steps"]) if earlier else []
        self._keep(np.append(kinds != Kind.IGNORED, True)[self._loops["tags"]].all(axis=1))

        has_switch = (plant.profiles["changed"][kinds == Kind.STATE] >= LEAST_SWITCHINGS).any()
        candidates = np.flatnonzero(np.isin(kinds, (Kind.MEASUREMENT, Kind.STATE)) & has_switch)
        self._tags = np.union1d(candidates, tags_of(self._loops))
        self._is_switch = kinds[self._tags] == Kind.STATE
        self._reader = LoopReader(plant, self._tags)
        rows = min(_STRETCH_VALUES // max(len(self._tags), 1), windows_to_learn(plant, earlier))
        self._stretch = np.empty((len(self._tags), max(rows, 1)), np.float32)
        self._filled, self._has_searched = 0, False

    def observe(self, block: Block) -> None:
        if not len(block.windows) or not len(self._tags):
            return
        values, _ = self._reader.read(block)
        while values.shape[1]:
            room = self._stretch[:, self._filled :][:, : values.shape[1]]
            room[:], values = values[:, : room.shape[1]], values[:, room.shape[1] :]
            self._filled += room.shape[1]
            if self._filled == self._stretch.shape[1]:
                self._learn_stretch()

    def _learn_stretch(self) -> None:
        values, self._filled = np.ascontiguousarray(self._stretch[:, : self._filled]), 0
        if not self._has_searched:
            self._has_searched = True
            self._add_loops(Stretch(self._tags, values, self._is_switch))
        for number, loop in enumerate(self._loops):
            statistics, steps = self._statistics[number], steps_from(self._steps[number])
            measured = values[np.searchsorted(self._tags, loop["tags"][MEASUREMENT])]
            make_room(loop, statistics, steps, measured)
            (states,) = Tracker(self._loops[[number]], self._tags).follow(values)
            add_period(statistics, steps, states, (measured - loop["origin"]) / loop["band_width"])
            self._steps[number] = listed_steps(steps)

    def _add_loops(self, recording: Stretch) -> None:
        """A loop of an earlier period keeps its tags, but may learn of a first stop."""
        found = find_loops(recording)
        known = {tag: row for row, tag in enumerate(self._loops["tags"][:, MEASUREMENT].tolist())}
        is_new = ~np.isin(found["tags"][:, MEASUREMENT], list(known))
        for loop in found[~is_new]:
            kept = self._loops[known[loop["tags"][MEASUREMENT]]]
            if kept["tags"][FIRST_STOP_TAG] == NONE:
                kept["stopped_when_on"] = loop["stopped_when_on"]
                for field in ("tags", "middle"):
                    kept[field][FIRST_STOP_TAG:] = loop[field][FIRST_STOP_TAG:]
        self._loops = np.concatenate([self._loops, found[is_new]], dtype=LOOP)
        self._statistics = np.concatenate([self._statistics, no_statistics(int(is_new.sum()))])
        self._steps += [np.zeros((0, 2), np.int32)] * int(is_new.sum())

    def _keep(self, is_kept: Array) -> None:
        self._loops, self._statistics = self._loops[is_kept], self._statistics[is_kept]
        self._steps = list(compress(self._steps, is_kept))

    def finish(self) -> State:
        # Imported late, so that `detect` does not wait for the Markov solvers.
        from loopwarden.detectors.observer.dynamics import dynamics_of

        if self._filled:
            self._learn_stretch()
        # A loop whose tags were seldom known at the same time has shown nothing.
        self._keep(self._statistics["switchings"][:, 0] >= LEAST_SWITCHINGS)
        state = {
            "loops": self._loops,
            "statistics": self._statistics,
            "steps": stacked_steps(self._steps),
        }
        models = dynamics_of(state)
        return state | {
            "orders": np.array([each.orders for each in models], bool).reshape(
                -1, SYMBOLS, SYMBOLS
            ),
            "limits": np.array([each.silence_limits for each in models], int).reshape(-1, SYMBOLS),
        }
