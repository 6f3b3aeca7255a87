"""What the observer's own rule achieves on the Markov models of the loops."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from loopwarden.assess.coverage.attacks import Attack
from loopwarden.assess.coverage.composition import Composition
from loopwarden.assess.coverage.false_positions import Held, held_position, replayed_position
from loopwarden.assess.coverage.false_readings import false_reading, time_to_run_dry
from loopwarden.base.arrays import NONE
from loopwarden.detectors.observer.dynamics import Dynamics
from loopwarden.detectors.observer.loops import MEASUREMENT, actuators, confirmation_windows
from loopwarden.markov import Undefined
from loopwarden.markov.watchdog import Watchdog, time_to_alarm

_WAITS = 256  # The points at which a range of waits is averaged.


class Verified(NamedTuple):
    """How likely and how soon one loop's observer detects an attack, by its Markov model."""

    probability: float
    delay: float  # If detected: the windows of false data, with the one that raises the alarm.
    loop: Dynamics
    weight: float  # How likely this form of the attack is, beside others.


class _Unseen(NamedTuple):
    """Attacks that begin while the loop is stopped or unread, so that their first step is lost."""

    share: float
    shortest: float  # The wait until it is watched again is uniform between these.
    longest: float

    def outlasted(self, duration: float) -> tuple[float, float]:
        """The chance that an attack outlasts the wait, and the mean wait of those that do."""
        waits = np.linspace(self.shortest, self.longest, _WAITS)
        chances = np.exp(-waits / duration)
        return float(chances.mean()), float(chances @ waits / (chances.sum() or 1))


_SEEN = _Unseen(0, 0, 0)


class TagVerifier:
    """For attacks on one tag that last `duration` windows on average."""

    def __init__(self, loops: list[Dynamics], tag: int, duration: float) -> None:
        self._duration = duration
        self._measured = [each for each in loops if each.loop["tags"][MEASUREMENT] == tag]
        self._places = [
            (each, actuators(each.loop).index(tag)) for each in loops if tag in actuators(each.loop)
        ]
        self._twin_places = [
            (each, int(bit)) for each in loops for bit in np.flatnonzero(each.loop["twin"] == tag)
        ]

    def verify(self, attack: Attack, closed_loop: bool) -> Verified | Undefined:
        if self._measured:
            return self._false_reading(self._measured[0], attack, closed_loop)
        if not self._places:
            return Undefined("it is in no control loop")
        if attack != Attack.REPLAY:
            return _mixed([self._held(position, attack, closed_loop) for position in (0, 1)])
        if closed_loop:
            return Undefined("a controller does not act on the position that an actuator reports")
        figures = [self._solve(loop, replayed_position(loop, bit)) for loop, bit in self._places]
        return self._postponed(_first(figures), _at_stop(*self._places[0], among=1))

    def _false_reading(self, loop: Dynamics, attack: Attack, closed_loop: bool) -> Verified:
        def solve(sign: int) -> Verified:
            forms = false_reading(loop, attack, closed_loop, self._duration, sign)
            return self._solve(loop, forms, _at_any_time(loop))

        upward = solve(1)
        if attack == Attack.RAMP and closed_loop:
            upward = self._or_at(time_to_run_dry(loop, self._duration), upward)
        return _mixed([upward, solve(-1)]) if attack in (Attack.OFFSET, Attack.RAMP) else upward

    def _held(self, position: int, attack: Attack, closed_loop: bool) -> Verified:
        """Twins are taken to be in series, as a pump and its valve: either one stops the flow."""
        twins = [loop.loop["twin"][bit] for loop, bit in (*self._places, *self._twin_places)]
        has_effect = closed_loop and not (position and max(twins) != NONE)
        cases = [(*place, Held.IN_FACT if has_effect else Held.IN_NAME) for place in self._places]
        cases += [(*place, Held.IN_EFFECT) for place in self._twin_places if has_effect]
        forms = [
            (loop, [held_position(loop, bit, position, attack, how)]) for loop, bit, how in cases
        ]
        if attack == Attack.ACTUATOR:
            return _best(self._solve(loop, form, _at_any_time(loop)) for loop, form in forms)
        figure = _best(self._solve(loop, form) for loop, form in forms)
        return self._postponed(figure, _at_stop(*self._places[0], among=0.5) if position else _SEEN)

    def _postponed(self, figure: Verified, unseen: _Unseen) -> Verified:
        outlasts, wait = unseen.outlasted(self._duration)
        late = unseen.share * outlasts
        watched = 1 - unseen.share + late
        return figure._replace(
            probability=figure.probability * watched, delay=figure.delay + wait * late / watched
        )

    def _solve(
        self, loop: Dynamics, forms: Iterable[Composition], unseen: _Unseen = _SEEN
    ) -> Verified:
        watchdog = Watchdog(loop.orders, loop.silence_limits.astype(float))
        outlasts, wait = unseen.outlasted(self._duration)
        weight = caught = waited = 0.0
        for chain, symbols, exposed, betrayal in forms:
            chances, delays = time_to_alarm(
                chain, symbols, watchdog, 1 / self._duration, betrayal, loop.spread
            )
            late = unseen.share * outlasts * chain.start
            start = (1 - unseen.share) * (chain.start - exposed) + late
            weight += float(chain.start.sum())
            caught += float((1 - unseen.share) * exposed.sum() + start @ chances)
            waited += float(start @ delays + wait * late @ chances)
        confirming = confirmation_windows(loop.loop)
        probability = min(caught / (weight or 1), 1) * math.exp(-confirming / self._duration)
        return Verified(probability, waited / (caught or 1) + 1 + confirming, loop, weight)

    def _or_at(self, deadline: float, figure: Verified) -> Verified:
        """An attack that is still unnoticed at `deadline` is caught then.

        Earlier alarms are taken to come at exponential times, with the mean that `figure` has.
        """
        lasts, later = math.exp(-deadline / self._duration), math.exp(-deadline / figure.delay)
        if not lasts:
            return figure
        early = figure.probability * (1 - later)
        waited = early * figure.delay - figure.probability * later * deadline
        pace = 1 / figure.delay - 1 / self._duration  # Of alarms, had the attack no end.
        noticed = figure.probability / figure.delay * deadline * float(exprel(-pace * deadline))
        late = lasts * max(1 - noticed, 0)
        return figure._replace(
            probability=early + late, delay=(waited + late * deadline) / (early + late)
        )


def _at_any_time(loop: Dynamics) -> _Unseen:
    share, rest = loop.absence
    return _Unseen(share, 0, 2 * rest)


def _at_stop(loop: Dynamics, bit: int, among: float) -> _Unseen:
    """For an attack that starts by hiding one of this share of the actuator's switchings.

    A stop turns off what is on, so some of those that turn it off begin a stop.
    """
    stops = loop.stop_rate * loop.share_on(bit) * loop.time.sum()
    length = 2 * loop.absence[1]
    return _Unseen(
        stops / (stops + loop.statistics["switchings"][bit] * among or 1), length, length
    )


def _best(figures: Iterable[Verified]) -> Verified:
    return max(figures, key=lambda each: each.probability)


def _first(figures: list[Verified]) -> Verified:
    """Of loops that each notice an attack at a steady rate of their own, so that the odds add."""
    best = _best(figures)
    if best.probability == 1:
        return best
    missed = 1 / (1 + sum(each.probability / (1 - each.probability) for each in figures))
    delay = 1 + (best.delay - 1) * missed / (1 - best.probability)
    return best._replace(probability=1 - missed, delay=delay)


def _mixed(figures: list[Verified]) -> Verified:
    weight = sum(each.weight for each in figures)
    caught = np.array([each.weight * each.probability for each in figures])
    delay = float(caught @ [each.delay for each in figures] / (caught.sum() or 1))
    return Verified(
        float(caught.sum() / (weight or 1)), delay, figures[caught.argmax()].loop, weight
    )
