"""Scores alarms against a timetable, row by row, with no gap filled and no point adjusted."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Interval
from loopwarden.historian.timetable import Attack

_DAY = 86_400 * SECOND


class Grid(NamedTuple):
    """The rows of an export, which are moments, or the windows of a capture."""

    times: Array  # Sorted.
    reach: int  # From the start of each to its last moment.
    step: int  # The window.

    def rows(self, start: int, end: int) -> slice:
        return slice(
            int(np.searchsorted(self.times, start - self.reach)),
            int(np.searchsorted(self.times, end, side="right")),
        )

    def marked(self, spans: Sequence[Interval]) -> Array:
        marks = np.zeros(len(self.times), bool)
        for span in spans:
            marks[self.rows(*span)] = True
        return marks


@dataclass(frozen=True)
class AttackOutcome:
    """Whether one attack of a timetable was found, and how soon."""

    name: str
    found: bool
    time_to_detect: float | None  # Seconds.
    already_in_alarm: bool  # The alarm was on before the attack began, so it shows nothing.


@dataclass(frozen=True)
class Scores:
    """A share is None where it has no denominator."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    precision: float | None
    recall: float | None
    specificity: float | None
    accuracy: float | None
    f1: float | None
    normal_in_alarm: float | None
    s: float | None  # BATADAL's score (Taormina et al. 2018).
    attacks_found: int
    attacks_total: int
    mean_time_to_detect: float | None
    false_incidents: int
    attacks: list[AttackOutcome]


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def score(grid: Grid, attacks: Sequence[Attack], incidents: Sequence[Sequence[Interval]]) -> Scores:
    """`incidents` has the alarms of each, in order."""
    is_attack = grid.marked([(attack.start, attack.end) for attack in attacks])
    in_alarm = grid.marked([span for alarms in incidents for span in alarms])
    quiet, false, missed, true = np.bincount(2 * is_attack + in_alarm, minlength=4).tolist()
    outcomes = [_outcome(grid, attack, in_alarm) for attack in attacks]
    delays = [each.time_to_detect for each in outcomes if each.time_to_detect is not None]
    lateness = [
        1
        if each.time_to_detect is None
        else each.time_to_detect * SECOND / (end - start + grid.step)
        for each, (start, end, _) in zip(outcomes, attacks, strict=True)
    ]
    recall, specificity = _share(true, true + missed), _share(quiet, quiet + false)
    s = None
    if recall is not None and specificity is not None:
        s = (1 - statistics.mean(lateness) + (recall + specificity) / 2) / 2
    false_incidents = sum(
        max(math.ceil((max(end for _, end in alarms) - alarms[0][0]) / _DAY), 1)
        for alarms in incidents
        if not any(is_attack[grid.rows(*span)].any() for span in alarms)
    )
    return Scores(
        true_positives=true,
        false_positives=false,
        false_negatives=missed,
        true_negatives=quiet,
        precision=_share(true, true + false),
        recall=recall,
        specificity=specificity,
        accuracy=_share(true + quiet, len(grid.times)),
        f1=_share(2 * true, 2 * true + false + missed),
        normal_in_alarm=_share(false, quiet + false),
        s=s,
        attacks_found=len(delays),
        attacks_total=len(attacks),
        mean_time_to_detect=_share(sum(delays), len(delays)),
        false_incidents=false_incidents,
        attacks=outcomes,
    )


def _outcome(grid: Grid, attack: Attack, in_alarm: Array) -> AttackOutcome:
    rows = grid.rows(attack.start, attack.end)
    if not in_alarm[rows].any():
        return AttackOutcome(attack.name, False, None, False)
    first = rows.start + int(in_alarm[rows].argmax())
    was_on = first == rows.start > 0 and bool(in_alarm[first - 1])
    return AttackOutcome(
        attack.name, True, max(int(grid.times[first]) - attack.start, 0) / SECOND, was_on
    )
