"""Scores the incremental SVM alone, window by window, against the simulator's timetable."""

from collections.abc import Sequence
from typing import NamedTuple

from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Finding
from loopwarden.detectors.incremental import NAME
from loopwarden.pipeline.detection import Detection
from loopwarden.simulator.scenario import Attack


class Score(NamedTuple):
    """How well the incremental SVM did on one misuse."""

    precision: float | None  # None where it was silent.
    recall: float
    others: list[str]  # The other detectors that raised an alarm during the attack.


def scores(detection: Detection, attacks: Sequence[Attack]) -> dict[str, Score]:
    """A false alarm counts against the attack before it, or against the first."""
    width = detection.model.plant.window

    def windows(start: int, end: int) -> set[int]:
        return set(range(start // width, end // width + 1))

    def alarmed(finding: Finding) -> set[int]:
        return set().union(*(windows(*span) for span in finding.alarms))

    by_detector: dict[str, set[int]] = {NAME: set()}
    for incident in detection.incidents:
        for finding in incident.findings:
            by_detector.setdefault(finding.detector, set()).update(alarmed(finding))
    alarms, found = by_detector.pop(NAME), {}
    for number, attack in reversed(list(enumerate(sorted(attacks, key=lambda each: each.start)))):
        truth = windows(attack.start * SECOND, attack.end * SECOND - 1)
        own = {window for window in alarms if window >= min(truth) or not number}
        alarms -= own
        found[attack.name] = Score(
            len(own & truth) / len(own) if own else None,
            len(own & truth) / len(truth),
            sorted(name for name, theirs in by_detector.items() if theirs & truth),
        )
    return dict(reversed(found.items()))
