"""Which values of overlapping exports have been judged.

Time is kept as stretches without a gap, each with every tag's latest value in it. With a single
latest time, one row dated next year would hide all that follow.

A time that has been judged can come again with other values, when a clock is set back. So one value
of each row is kept as a witness, and rows that contradict the witnesses are new.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.core.plant import Plant
from loopwarden.core.rows import Rows
from loopwarden.monitor.store.witnesses import Witness, Witnesses

_GAP_WINDOWS = 1.5  # One missing row is a gap, which a later file may fill.
_KEPT_GAPS = 4  # The widest, and as many of the latest. The stretches around others become one.
_WITNESSES = 500  # Of a long batch, this many are spread over it, and as many are its last rows.
_COMPARED, _AGREEING_SHARE = 200, 0.6


class Overlap(NamedTuple):
    """How an export fits what has been judged."""

    start: int | None  # The first of its times that has been, if any.
    agrees: bool | None  # Whether its values there are the same. None if nothing can tell.


class Seen:
    """Tells the values of an export that no earlier one had."""

    def __init__(self, plant: Plant, record: dict[str, Any], witnesses: Witnesses) -> None:
        self._witnesses, profiles = witnesses, plant.profiles
        self._steps = profiles["travel"] / np.maximum(profiles["sampled"], 1)
        # The best witness is a tag that always moves, by small steps over a wide range.
        roughness = self._steps / np.maximum(profiles["high"] - profiles["low"], 1e-300)
        self._ranks = roughness + (2 * profiles["changed"] < profiles["sampled"])
        self._names = [tag.name for tag in plant.tags]
        self._gap = int(_GAP_WINDOWS * plant.window)
        self._starts = np.array(record.get("starts", [0]), np.int64)
        latest, never = record.get("latest", {}), [0] * len(self._starts)
        self._latest = np.array([latest.get(name, never) for name in self._names], np.int64).T

    def record(self) -> dict[str, Any]:
        latest = dict(zip(self._names, self._latest.T.tolist(), strict=True))
        return {"starts": self._starts.tolist(), "latest": latest}

    def take(self, rows: Rows) -> Array:
        """The samples that are new. From now on they are not."""
        self._begin_stretches(rows.times)
        times, tags = rows.times[rows.samples["record"]], rows.samples["tag"]
        stretches = self._stretches(times)
        is_new = times > self._latest[stretches, tags]
        np.maximum.at(self._latest, (stretches, tags), times)
        kept = np.append(0, 1 + _kept(self._starts[1:] - self._ends()[:-1]))
        self._starts, self._latest = self._starts[kept], np.maximum.reduceat(self._latest, kept)
        samples: Array = rows.samples[is_new]
        self._note_witnesses(rows.times, samples[np.isfinite(samples["value"])])
        return samples

    def _note_witnesses(self, times: Array, samples: Array) -> None:
        if not len(samples):
            return
        firsts = np.flatnonzero(np.diff(samples["record"], prepend=NONE))
        ends = np.append(firsts[1:], len(samples))
        rows = np.arange(len(firsts))
        for row in np.union1d(rows[:: len(rows) // _WITNESSES + 1], rows[-_WITNESSES:]).tolist():
            own = samples[firsts[row] : ends[row]]
            best = own[self._ranks[own["tag"]].argmin()]
            name = self._names[best["tag"]]
            self._witnesses.add([Witness(int(times[best["record"]]), name, float(best["value"]))])

    @property
    def latest(self) -> int:
        return int(self._latest.max(initial=0))

    def compare(self, batches: Iterable[Rows]) -> Overlap:
        """How rows that are yet to be taken fit those that were judged at the same times."""
        start, agreeing, compared = None, 0, 0
        for rows in batches:
            times, tags = rows.times[rows.samples["record"]], rows.samples["tag"]
            is_old = times <= self._latest[self._stretches(times), tags]
            if not is_old.any():
                continue
            times, samples = times[is_old], rows.samples[is_old]
            start = int(times[0]) if start is None else start
            witnesses = self._witnesses.between(int(times[0]), int(times[-1]), _COMPARED)
            for name in {each.tag for each in witnesses}.intersection(self._names):
                tag = self._names.index(name)
                is_own = (samples["tag"] == tag) & np.isfinite(samples["value"])
                if is_own.any():
                    when, seen = zip(
                        *((each.time, each.value) for each in witnesses if each.tag == name),
                        strict=True,
                    )
                    misses = np.abs(np.interp(when, times[is_own], samples["value"][is_own]) - seen)
                    # A second export may be rounded, or be interpolated at other times.
                    room = self._steps[tag] * np.where(np.isin(when, times[is_own]), 0.1, 2)
                    agreeing, compared = (
                        agreeing + int((misses <= room).sum()),
                        compared + len(seen),
                    )
        return Overlap(start, agreeing >= _AGREEING_SHARE * compared if compared else None)

    def forget_from(self, time: int) -> None:
        """From now on, values from this time on are new."""
        kept = max(int(np.searchsorted(self._starts, time)), 1)
        self._starts, self._latest = self._starts[:kept], np.minimum(self._latest[:kept], time - 1)
        self._witnesses.forget_from(time)

    def _ends(self) -> Array:
        ends: Array = np.maximum(self._starts, self._latest.max(axis=1))
        return ends

    def _stretches(self, times: Array) -> Array:
        return np.searchsorted(self._starts[1:], times, "right")

    def _begin_stretches(self, times: Array) -> None:
        gaps = times - np.maximum(self._ends()[self._stretches(times)], np.append(0, times[:-1]))
        wide = np.flatnonzero(gaps > self._gap)
        starts = times[wide[_kept(gaps[wide])]]
        places = np.searchsorted(self._starts, starts)
        self._starts = np.insert(self._starts, places, starts)
        self._latest = np.insert(self._latest, places, 0, axis=0)


def _kept(gaps: Array) -> Array:
    return np.union1d(np.argsort(gaps)[-_KEPT_GAPS:], np.arange(len(gaps))[-_KEPT_GAPS:])
