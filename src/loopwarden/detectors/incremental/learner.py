"""Learns the limits, and which surprises normal operation holds.

No window of training exceeds limits that were set on it. So the last third is first judged by the
limits of the time before. What stands out there is the kind of thing that will again, and is kept
for each lesson to be checked against.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.plant import Plant
from loopwarden.detectors.contract import Earlier, State, windows_to_learn
from loopwarden.detectors.incremental.classifier import Classifier
from loopwarden.detectors.incremental.features import ENTRY, Features
from loopwarden.detectors.incremental.lessons import Lesson
from loopwarden.detectors.incremental.peaks import Peaks
from loopwarden.windows.timeline import Block

_HELD_OUT_FROM = 2 / 3


class IncrementalLearner:
    """Learns the limits and the normal windows. Lessons come later, from `teach`."""

    def __init__(self, plant: Plant, earlier: Earlier | None = None) -> None:
        self._features = Features(plant)
        self._earlier = _moved(earlier, self._features) if earlier else None
        self._ceilings = np.full(self._features.width, -np.inf)
        if self._earlier:
            self._ceilings[:] = self._earlier.limits["ceiling"]
        self._held_out_from = _HELD_OUT_FROM * windows_to_learn(plant, earlier)
        self._early_limits: Array | None = None
        self._surprises = Peaks()

    def observe(self, block: Block) -> None:
        features = self._features
        early = int(np.searchsorted(block.windows["window"], self._held_out_from))
        features.raise_ceilings(self._ceilings, block, slice(early))
        if early < len(block.windows):
            if self._early_limits is None:
                self._early_limits = features.limits(self._ceilings)
            entries = features.standing_out(block, self._early_limits, early)
            self._surprises.observe(entries, entries["column"])
            features.raise_ceilings(self._ceilings, block, slice(early, None))

    def finish(self) -> State:
        earlier, limits = self._earlier, self._features.limits(self._ceilings)
        windows = (_by_lead(earlier.normal) if earlier else {}) | self._surprises.windows
        normal = _joined(windows[column] for column in sorted(windows))
        fresh = Classifier.untaught(self._features, limits, normal)
        return (_refreshed(earlier, fresh) if earlier else fresh).state()


def _by_lead(normal: Array) -> dict[int, Array]:
    firsts = np.unique(normal["example"], return_index=True)[1]
    return {int(window["column"][0]): window for window in np.split(normal, firsts)[1:]}


def _joined(windows: Iterable[Array]) -> Array:
    parts = [np.empty(0, ENTRY), *windows]
    entries = np.concatenate(parts)
    entries["example"] = np.repeat(np.arange(len(parts)) - 1, list(map(len, parts)))
    return entries


def _moved(earlier: Earlier, features: Features) -> Classifier:
    """The earlier classifier, in the columns of the plant as it is now."""
    old = Classifier.of(*earlier)
    return old.moved(features, features.places_of(old.features))


def _refreshed(earlier: Classifier, fresh: Classifier) -> Classifier:
    """The lessons are taught anew. What would cost an approved one is not taken as normal."""
    new, lost = _retaught(fresh, earlier.lessons, held=set())
    if lost:
        columns = [column for lesson in lost for column, _ in lesson.peak]
        limits = fresh.limits.copy()
        limits[columns] = earlier.limits[columns]
        cautious = replace(fresh, limits=limits, normal=earlier.normal)
        new, _ = _retaught(cautious, earlier.lessons, held={lesson.id for lesson in lost})
    return new


def _retaught(
    classifier: Classifier, lessons: tuple[Lesson, ...], held: set[str]
) -> tuple[Classifier, list[Lesson]]:
    """A lesson that fails the check is undone. The approved ones among those are returned."""
    undone = (lesson.model_copy(update={"undone": True, "held": False}) for lesson in lessons)
    classifier, lost = replace(classifier, lessons=tuple(undone)), []
    for lesson in sorted(lessons, key=lambda lesson: not lesson.approved):
        if not lesson.undone:
            again = lesson.model_copy(update={"held": lesson.id in held})
            classifier, outcome = classifier.step(again)
            if lesson.approved and outcome.verdict != "taught":
                lost.append(lesson)
    return classifier, lost
