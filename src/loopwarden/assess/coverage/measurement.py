"""Runs the real detectors on attacks that are injected into one tag.

Most attacks are caught early or never. So all trials are first run for a few windows, and only
those that are still under way and unnoticed are run again for longer.
"""

import math
from typing import NamedTuple

import numpy as np

from loopwarden.assess.coverage.advice import COVERED_FROM
from loopwarden.assess.coverage.attacks import OFFSET_SHARE, RAMP_SHARE, Attack, range_of
from loopwarden.assess.coverage.injection import Forgery, Reel, forge
from loopwarden.assess.coverage.recording import Recording
from loopwarden.assess.coverage.trials import LEAD_IN, LEAST_DURATIONS, draw, room_in
from loopwarden.base.arrays import Array
from loopwarden.base.text import duration as spelled
from loopwarden.base.times import SECOND
from loopwarden.core.plant import Kind
from loopwarden.detectors import PROCESS_DETECTORS, observer
from loopwarden.detectors.contract import Focus
from loopwarden.markov.figures import Figure, Undefined

_SMALLEST_SHARE, _LARGEST_SHARE, _HALVINGS = 2.0**-14, 4.0, 6  # Of the range; to within 19%.
_FIRST_HORIZON, _GROWTH = 64, 6
_SAMPLED_MISSES = 21
_REEL_CELLS = 1 << 18  # 10 MB at a time.


class Measured(NamedTuple):
    """How soon the detectors caught each trial of one attack."""

    # For each trial the windows of false data up to the first alarm, or infinity.
    delays: Array
    observer_delays: Array
    first_by: dict[str, int]  # How often each detector was the first, or tied for it.
    falsehood: float  # The median, over missed trials, of their root-mean-square error.


class _Sentinel:
    """One detector's watch over the tag."""

    def __init__(self, name: str, focus: Focus, tag: int, recording: Recording) -> None:
        self._scorer, self._state = PROCESS_DETECTORS[name].scorer, focus.state
        self._plant, self._recording = recording.plant.only(focus.tags), recording
        self._cells, self._column = recording.cells_of(focus.tags), focus.tags.tolist().index(tag)

    def unprovoked_alarms(self) -> Array:
        block = self._recording.block(self._cells)
        return self._scorer(self._plant, self._state).in_alarm(block)

    def delays(self, trials: Array, forgery: Forgery, horizon: int) -> Array:
        scorer, delays = self._scorer(self._plant, self._state), np.full(len(trials), np.inf)
        sizes = (LEAD_IN + trials["length"].clip(max=horizon)) * self._cells.shape[1]
        reels = sizes.cumsum() // _REEL_CELLS
        for number in np.unique(reels):
            part = np.flatnonzero(reels == number)
            reel = Reel.of(trials[part], horizon)
            cells, true = self._cells.take(reel.row, axis=0), self._cells[:, self._column]
            forge(cells[:, self._column], true, trials[part], reel, forgery)
            alarms = scorer.in_alarm(self._recording.block(cells, reel.row)) & (reel.elapsed >= 0)
            np.minimum.at(delays, part[reel.trial[alarms]], reel.elapsed[alarms] + 1.0)
        return delays


class Bench:
    """Trials keep clear of gaps, and of alarms that the recording raises with no attack in it."""

    def __init__(
        self, tag: int, focuses: dict[str, Focus], recording: Recording, duration: float
    ) -> None:
        self._plant, self._tag, self._duration = recording.plant, tag, duration
        self._cells = recording.cells_of(np.array([tag]))[:, 0]
        self._sentinels = {
            name: _Sentinel(name, focus, tag, recording) for name, focus in focuses.items()
        }
        is_in_alarm = np.any(
            [each.unprovoked_alarms() for each in self._sentinels.values()], axis=0
        )
        self._is_unbroken = recording.is_unbroken
        self._room = room_in(self._is_unbroken & ~is_in_alarm)

    def draw(self, attack: Attack, count: int, random: np.random.Generator) -> Array | Undefined:
        if self._room.max() >= LEAST_DURATIONS * self._duration:
            return draw(self._cells, self._room, attack, self._duration, count, random)
        needed = spelled((LEAD_IN + LEAST_DURATIONS * self._duration) * self._plant.window / SECOND)
        if room_in(self._is_unbroken).max() >= LEAST_DURATIONS * self._duration:
            return Undefined(f"the input raises alarms too often to have {needed} without one")
        return Undefined(f"the input has no unbroken {needed}; give more, or a shorter --duration")

    def measure(self, attack: Attack, trials: Array) -> Measured:
        by_detector = self._race(trials, self._forgery(attack), in_full=observer.NAME)
        delays = np.min(list(by_detector.values()), axis=0)
        firsts = {name: (own == delays) & np.isfinite(own) for name, own in by_detector.items()}
        wins = {name: int(first.sum()) for name, first in firsts.items() if first.any()}
        unobserved = np.full(len(trials), np.inf)
        falsehood = self._falsehood(trials[np.isinf(delays)][:_SAMPLED_MISSES], attack)
        return Measured(delays, by_detector.get(observer.NAME, unobserved), wins, falsehood)

    def _falsehood(self, trials: Array, attack: Attack) -> float:
        if not len(trials):
            return 0.0
        reel = Reel.of(trials, trials["length"].max())
        shown = self._cells.take(reel.row)
        forge(shown, self._cells, trials, reel, self._forgery(attack))
        squares = np.bincount(reel.trial, (shown["value"] - self._cells["value"][reel.row]) ** 2)
        return float(np.median(np.sqrt(squares / trials["length"])))

    def smallest_offset(self, trials: Array) -> Figure:
        """By bisection, on the understanding that a larger offset is no harder to see."""
        allowed = math.floor(round((1 - COVERED_FROM) * len(trials), 9))

        def is_caught(size: float) -> bool:
            delays = self._race(trials, Forgery(Attack.OFFSET, size), give_up_after=allowed)
            return bool(np.isinf(np.min(list(delays.values()), axis=0)).sum() <= allowed)

        span = range_of(self._plant, self._tag)
        missed, caught = _SMALLEST_SHARE * span, _LARGEST_SHARE * span
        if self._plant.profiles["kind"][self._tag] == Kind.CONSTANT and is_caught(missed):
            return 0.0
        if not is_caught(caught):
            return Undefined(f"no offset is caught in {COVERED_FROM:.0%} of trials")
        for _ in range(_HALVINGS):
            size = math.sqrt(missed * caught)
            missed, caught = (missed, size) if is_caught(size) else (size, caught)
        return caught

    def _forgery(self, attack: Attack) -> Forgery:
        span = range_of(self._plant, self._tag)
        if attack == Attack.ACTUATOR:
            low, high = self._plant.profiles[["low", "high"]][self._tag].tolist()
            return Forgery(attack, (low, high) if low < high else (0.0, 1.0))
        share = RAMP_SHARE / self._duration if attack == Attack.RAMP else OFFSET_SHARE
        return Forgery(attack, share * span)

    def _race(
        self, trials: Array, forgery: Forgery, in_full: str = "", give_up_after: float = math.inf
    ) -> dict[str, Array]:
        """Each detector's delays. Only that named `in_full` goes on once another has won."""
        delays = {name: np.full(len(trials), np.inf) for name in self._sentinels}
        first, done, horizon = np.full(len(trials), np.inf), 0, _FIRST_HORIZON
        while done < trials["length"].max():
            for name, sentinel in self._sentinels.items():
                known = delays[name] if name == in_full else first
                is_open = (trials["length"] > done) & (known > done)
                cut = trials[is_open]
                cut["length"] = np.minimum(cut["length"], known[is_open])
                delays[name][is_open] = sentinel.delays(cut, forgery, horizon)
                first = np.minimum(first, delays[name])
            done, horizon = horizon, horizon * _GROWTH
            if np.count_nonzero(np.isinf(first) & (trials["length"] <= done)) > give_up_after:
                break
        return delays
