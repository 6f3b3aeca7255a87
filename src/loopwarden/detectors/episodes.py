"""Gathers single alarms by subject, so that Python runs per finding and not per alarm.

An alarm is one packet or window that a detector objects to. Its subject is what the detector would
name: a tag, or a client and a server. Alarms on one subject that follow closely are an episode,
which becomes a finding.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.incidents import Explanation, Finding, Interval, Severity, quiet_time
from loopwarden.core.plant import Plant


class Episode(NamedTuple):
    """One subject's alarms, with no pause as long as the quiet time and no edge of maintenance."""

    peak: int  # The first of the alarms with the highest score.
    score: float
    size: int
    lap: int
    alarms: tuple[Interval, ...]
    hold: int

    def finding(
        self,
        detector: str,
        kind: str,
        subject: str,
        severity: Severity,
        devices: tuple[str, ...],
        explanation: Explanation,
        related: tuple[str, ...] = (),
    ) -> Finding:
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
        )


def episodes(
    subjects: Array, laps: Array, times: Array, scores: Array, plant: Plant, holds: Array | int = 1
) -> Iterator[Episode]:
    """The episodes among some alarms. Those of each subject must be in order of time."""
    if not len(subjects):
        return
    window, order = plant.window, np.argsort(subjects, kind="stable")
    holds = np.broadcast_to(holds, order.shape)[order]
    subjects, laps, times, scores = subjects[order], laps[order], times[order], scores[order]
    ends_episode = (np.diff(subjects) != 0) | (np.diff(laps) != 0)
    ends_episode |= np.diff(times) > quiet_time(window)
    ends_episode |= np.diff(np.searchsorted(plant.maintenance_edges, times, side="right")) != 0
    ends_span = np.append(
        ends_episode | (np.diff((times + plant.lead) // window) > holds[1:]), True
    )
    for first, end in pairwise([0, *(np.flatnonzero(ends_episode) + 1).tolist(), len(order)]):
        last = first + np.flatnonzero(ends_span[first:end])
        starts = times[np.append(first, last[:-1] + 1)]
        peak = first + int(np.argmax(scores[first:end]))
        alarms = tuple(zip(starts.tolist(), times[last].tolist(), strict=True))
        yield Episode(
            int(order[peak]),
            float(scores[peak]),
            end - first,
            int(laps[first]),
            alarms,
            int(holds[first]),
        )
