"""The detectors. Each is a learner that turns normal blocks into arrays, and a scorer of blocks."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from loopwarden.core.plant import Plant
from loopwarden.detectors import baseline, incremental, observer, one_class, physics
from loopwarden.detectors.baseline.rates import DEVICE_RATES
from loopwarden.detectors.baseline.streams import STREAM_TIMING
from loopwarden.detectors.contract import Earlier, Focus, Learner, ProcessScorer, Scorer, State
from loopwarden.detectors.incremental.features import ENTRY, LIMIT
from loopwarden.detectors.observer.loops import LOOP
from loopwarden.detectors.observer.statistics import STATISTICS
from loopwarden.detectors.one_class.features import TAG_MODEL
from loopwarden.detectors.one_class.learner import GRID_VISIT
from loopwarden.detectors.physics.relations import RELATION
from loopwarden.detectors.physics.signals import SIGNAL


class Detector(NamedTuple):
    """One way of finding attacks."""

    learner: Callable[[Plant, Earlier | None], Learner]
    scorer: Callable[[Plant, State], Scorer]
    needs_traffic: bool = False  # It has nothing to judge in a historian export.
    # The record types among its arrays. Those of a stored model are read by their fields' names.
    records: Mapping[str, np.dtype[np.void]] = {}


DETECTORS = {
    baseline.NAME: Detector(
        baseline.BaselineLearner,
        baseline.BaselineScorer,
        needs_traffic=True,
        records={"devices": DEVICE_RATES, "streams": STREAM_TIMING},
    ),
    one_class.NAME: Detector(
        one_class.OneClassLearner,
        one_class.OneClassScorer,
        records={"models": TAG_MODEL, "visits": GRID_VISIT},
    ),
    physics.NAME: Detector(
        physics.PhysicsLearner,
        physics.PhysicsScorer,
        records={"signals": SIGNAL, "relations": RELATION},
    ),
    observer.NAME: Detector(
        observer.ObserverLearner,
        observer.ObserverScorer,
        records={"loops": LOOP, "statistics": STATISTICS},
    ),
    incremental.NAME: Detector(
        incremental.IncrementalLearner,
        incremental.IncrementalScorer,
        needs_traffic=True,
        records={"limits": LIMIT, "normal": ENTRY},
    ),
}


def detectors_for(has_traffic: bool) -> dict[str, Detector]:
    """Those that have something to judge in captures, or else in exports."""
    return {name: each for name, each in DETECTORS.items() if has_traffic or not each.needs_traffic}


class ProcessDetector(NamedTuple):
    """A detector that `coverage` can try on one tag at a time."""

    focus: Callable[[Plant, State, int], Focus]
    scorer: Callable[[Plant, State], ProcessScorer]


# Those that judge values alone, and so can be tried on falsified ones.
PROCESS_DETECTORS = {
    one_class.NAME: ProcessDetector(one_class.focus, one_class.OneClassScorer),
    physics.NAME: ProcessDetector(physics.focus, physics.PhysicsScorer),
    observer.NAME: ProcessDetector(observer.focus, observer.ObserverScorer),
}
