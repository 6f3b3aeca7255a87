"""Reports the windows that the SVM takes for hostile."""

from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.text import listed
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.core.plant import WELL_TRAINED, Plant
from loopwarden.detectors.contract import State
from loopwarden.detectors.episodes import episodes
from loopwarden.detectors.incremental import svm
from loopwarden.detectors.incremental.classifier import ALL, APPROVED, Classifier
from loopwarden.windows.timeline import Block

NAME = "incremental"

_KINDS = {APPROVED: ("known_attack", Severity.HIGH), ALL: ("suspected_attack", Severity.LOW)}
_MOST_NAMED = 3


class IncrementalScorer:
    """Reports what is like the hostile traffic of its lessons. Untaught, it is silent."""

    def __init__(self, plant: Plant, state: State) -> None:
        classifier = Classifier.of(plant, state)
        self._features = classifier.features
        self._weights, self._limits = classifier.weights, classifier.limits.copy()
        pulls = svm.pull(self._features, self._weights.sum(axis=0), np.arange(len(self._limits)))
        self._limits["slack"][pulls == 0] = np.inf
        self._lessons = [
            (lesson.id, classifier.family_of(lesson), lesson.approved)
            for lesson in classifier.lessons
            if not lesson.undone
        ]

    def score(self, block: Block) -> Iterator[Finding]:
        if not self._lessons or not len(block.windows):
            return
        features, plant = self._features, self._features.plant
        entries = features.standing_out(block, self._limits)
        if not len(entries):
            return
        numbers, entries["example"] = np.unique(entries["example"], return_inverse=True)
        windows, devices = np.divmod(numbers, len(plant.devices))
        laps, times = block.windows["lap"][windows], block.traffic["time"][windows, devices]
        examples = svm.examples_of(features, entries, len(numbers))
        sizes = np.bincount(entries["example"], entries["excess"])
        is_left = np.ones(len(numbers), bool)
        for sort, (kind, gravest) in _KINDS.items():
            severity = gravest if plant.trained_windows >= WELL_TRAINED else Severity.LOW
            hits = np.flatnonzero(is_left & (examples.scores(self._weights[sort]) > 0))
            is_left[hits] = False
            for episode in episodes(devices[hits], laps[hits], times[hits], sizes[hits], plant):
                peak = hits[episode.peak]
                address = plant.devices[devices[peak]]
                explanation = self._explain(entries[entries["example"] == peak], sort)
                yield episode.finding(NAME, kind, address, severity, (address,), explanation)

    def _explain(self, entries: Array, sort: int) -> Explanation:
        features = self._features
        entries = entries[svm.pull(features, self._weights[sort], entries["column"]) > 0]
        # A tag says more than its device.
        entries = entries[np.lexsort((-entries["excess"], features.tags_of(entries["column"]) < 0))]
        columns = entries["column"].tolist()
        tags = tuple(dict.fromkeys(filter(None, map(features.tag_name, columns))))
        ids = [
            lesson_id
            for lesson_id, family, approved in self._lessons
            if family in features.families[columns] and (approved or sort == ALL)
        ]
        seen = features.compare(
            columns[0], entries["amount"][0], self._limits["ceiling"][columns[0]]
        )
        lessons = f" in lesson{'s' * (len(ids) > 1)} {listed(ids, _MOST_NAMED)}" if ids else ""
        pending = ", which nobody has approved" if sort == ALL else ""
        sentence = f"{seen}; that is like the hostile traffic taught{lessons}{pending}"
        return Explanation(sentence, tags[:_MOST_NAMED])
