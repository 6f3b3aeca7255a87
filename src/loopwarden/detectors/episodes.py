"""Gathers single alarms by subject, so that Python runs per finding and not per alarm.

An alarm is one packet or window that a detector objects to. Its subject is what the detector would
name: a tag, or a client and a server. Alarms on one subject that follow closely are an episode,
which becomes a finding.
"""

import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.incidents import (
    Explanation,
    Finding,
    Interval,
    Severity,
    accepted_limit,
    quiet_time,
)
from loopwarden.core.plant import Plant

_LEVELS = 2000  # More than there are.


class Episode(NamedTuple):
    """Some alarms on one subject, which are alike in all that decides what becomes of them.

    They have no pause as long as the quiet time, are all excused or none, and none is of a higher
    level than the first. The correlator joins them up again.
    """

    peak: int  # The first of the alarms with the highest score.
    score: float
    extent: float
    at: int
    size: int
    lap: int
    alarms: tuple[Interval, ...]
    hold: int

    @property
    def limit(self) -> float:
        """The extent up to which accepting it would go."""
        return accepted_limit(self.extent, self.score)

    def finding(
        self,
        detector: str,
        kind: str,
        subject: str,
        severity: Severity,
        devices: tuple[str, ...],
        explanation: Explanation,
        related: tuple[str, ...] = (),
        **others: Any,
    ) -> Finding:
        """`others` are further fields of a `Finding`."""
        return Finding(
            detector=detector,
            kind=kind,
            subject=subject,
            severity=severity,
            devices=devices,
            lap=self.lap,
            alarms=self.alarms,
            hold=self.hold,
            count=self.size,
            score=self.score,
            explanation=explanation,
            related=related,
            at=self.at,
            extent=self.extent,
            **others,
        )


def levels(scores: Array | float) -> Any:
    """Scores on a coarse scale, on which two steps are a doubling.

    >>> levels(np.array([1, 1.2, 2, 8])).tolist()
    [0, 0, 2, 6]
    """
    return np.floor(2 * np.log2(np.clip(scores, 1e-100, 1e100))).astype(np.int64)


def episodes(
    subjects: Array,
    laps: Array,
    times: Array,
    scores: Array,
    plant: Plant,
    holds: Array | int = 1,
    extents: Array | None = None,
) -> Iterator[Episode]:
    """The episodes among some alarms. Those of each subject must be in order of time.

    A score says how far an alarm is from normal. An extent says the same on a scale that does not
    depend on the model, and by default is the score.
    """
    if not len(subjects):
        return
    window, edges, scores = plant.window, plant.edges, scores.astype(np.float64)
    extents = scores if extents is None else extents.astype(np.float64)
    bands = np.searchsorted(edges.extents, np.minimum(extents, sys.float_info.max))
    order = np.lexsort((bands, subjects))
    holds = np.broadcast_to(holds, order.shape)[order]
    laps, times, scores = laps[order], times[order], scores[order]
    ends = np.diff(times) > quiet_time(window)
    stretches = np.searchsorted(edges.times, times, side="right")
    for column in (subjects[order], bands[order], laps, stretches):
        ends |= np.diff(column) != 0
    if edges.period:
        ends |= np.diff(times // edges.period) != 0
    # Each run is lifted above all before it, so that one running maximum serves for all.
    ends = (
        np.diff(np.maximum.accumulate(levels(scores) + _LEVELS * np.append(0, ends).cumsum())) > 0
    )
    is_last = np.append(ends | (np.diff((times + plant.lead) // window) > holds[1:]), True)
    lasts = np.flatnonzero(is_last)
    intervals = list(
        zip(times[np.append(0, lasts[:-1] + 1)].tolist(), times[lasts].tolist(), strict=True)
    )
    bounds = np.append(0, np.flatnonzero(np.append(ends, True)) + 1)
    places = np.searchsorted(lasts, bounds).tolist()
    for (first, end), own in zip(pairwise(bounds.tolist()), pairwise(places), strict=True):
        peak = first + int(scores[first:end].argmax())
        yield Episode(
            int(order[peak]),
            float(scores[peak]),
            float(extents[order[peak]]),
            int(times[peak]),
            end - first,
            int(laps[first]),
            tuple(intervals[slice(*own)]),
            int(holds[first]),
        )
