"""A loop's chain, composed with an attack on its measurement.

If only the monitor is fooled, the plant runs on and a state is a pair: its true state, and the
phase that is shown. If the controller is fooled too, it acts on the phase that is shown, so that
phase takes the place of the true one.
"""

from collections.abc import Iterator

import numpy as np

from loopwarden.assess.coverage.attacks import OFFSET_SHARE, RAMP_SHARE, Attack
from loopwarden.assess.coverage.composition import (
    Builder,
    Composition,
    Place,
    jumps_of,
    switchings_of,
)
from loopwarden.assess.coverage.setpoints import at_each_setpoint
from loopwarden.base.arrays import Array
from loopwarden.detectors.observer.dynamics import Dynamics
from loopwarden.detectors.observer.loops import BANDS_IN_RANGE, value_at

_MOST_REPLAYED_STATES = 160  # A replay squares them. Twice as many would take minutes.


def false_reading(
    loop: Dynamics, attack: Attack, closed_loop: bool, duration: float, sign: int
) -> Iterator[Composition]:
    """The forms of an attack on the measurement, with starts in proportion to their chances.

    `duration` is in windows, and `sign` is that of an offset or ramp.
    """
    if attack == Attack.REPLAY:
        coarse = loop.within(_MOST_REPLAYED_STATES)
        has_free_actuator = loop.controlled != loop.settings - 1
        for in_step in (False, True) if has_free_actuator else (False,):
            yield _replayed(coarse, closed_loop, in_step)
        return
    size = sign * BANDS_IN_RANGE * loop.phases
    offset = OFFSET_SHARE * size * (attack == Attack.OFFSET)
    drift = RAMP_SHARE * size / duration * (attack == Attack.RAMP)
    for steady, share in at_each_setpoint(loop):
        form = _distorted(steady, closed_loop, offset, None if attack == Attack.FROZEN else drift)
        yield form.weighted(share)


def time_to_run_dry(loop: Dynamics, duration: float) -> float:
    """The windows until an upward ramp that fools the controller gives itself away.

    The true value sinks as the reading gains on it. If it was never negative it is taken to stop at
    zero, as in an empty tank, and the reading then stalls on its way down until a time-out.
    """
    if value_at(loop.loop, loop.statistics["lowest"].min()) < 0:
        return np.inf
    rising = int(loop.loop["sense"][0] < 0)  # The first actuator's position while the value rises.
    setting, phase, _, _, flow = switchings_of(loop, 0)
    flow = flow * (setting & 1 != rising)
    if not flow.any():
        return np.inf
    trough = value_at(loop.loop, np.average(phase + 0.5, weights=flow) / loop.phases)
    drift = RAMP_SHARE * BANDS_IN_RANGE * loop.loop["band_width"] / duration
    timeout = np.average(loop.silence_limits[loop.symbols[setting, phase]], weights=flow)
    return float(max(trough, 0) / drift + loop.cycle / 2 + timeout)


def _distorted(
    loop: Dynamics, closed_loop: bool, offset: float, drift: float | None
) -> Composition:
    """The reading leaps by `offset` phases, then gains `drift` a window on the true value.

    With no `drift` it stands still.
    """
    shown = np.arange(loop.size)
    settings, phases = np.indices(loop.time.shape)[..., None]
    symbols = loop.symbols[:, None, :].repeat(1 if closed_loop else loop.size, axis=1)
    built = Builder(loop, symbols)

    def place(setting: Array, true: Array, reading: Array) -> Place:
        return setting, 0 if closed_loop else true, reading.clip(0, loop.size - 1)

    for leap in (int(np.floor(offset)), int(np.floor(offset)) + 1):
        share = loop.shares[..., None] * (1 - abs(offset - leap))
        built.begin(loop.symbols[..., None], place(settings, phases, phases + leap), share)

    setting, phase, after, next_phase, rate = jumps_of(loop.rates)
    step, reading = next_phase - phase, phase if closed_loop else shown
    hidden = np.ones(rate.shape)
    if drift is not None:
        # A drift against the true motion slows what is shown. Only the rest moves it the other way.
        is_opposed = step * drift < 0
        opposed = _speed_against(drift, loop.rates)
        hidden = is_opposed * abs(drift) / np.maximum(opposed, abs(drift) or 1)[setting, phase]
        # Where the controller turns it round, the value makes no jump but is moving all the same.
        opposed = np.maximum(opposed, _speed_against(drift, loop.uncontrolled))
        here = phases if closed_loop else shown
        built.jump(
            place(settings, phases, here),
            place(settings, phases, here + int(np.sign(drift))),
            np.maximum(abs(drift) - opposed, 0)[..., None],
        )
    source, rests = place(setting, phase, reading), loop.rests[setting, phase]
    built.jump(source, place(after, next_phase, reading), rate * hidden, rests)
    built.jump(source, place(after, next_phase, reading + step), rate * (1 - hidden), rests)
    return built.finish(midway=True)


def _speed_against(drift: float, rates: Array) -> Array:
    """By setting and phase, in phases a window."""
    phases = np.arange(rates.shape[1])
    steps = (np.sign(drift) * (phases[:, None] - phases)).clip(0)
    speeds: Array = np.einsum("apbq,pq->ap", rates, steps)
    return speeds


def _recordings(loop: Dynamics) -> Array:
    """By true setting, recorded setting and their common phase: the share of replays."""
    recorded = loop.shares / np.maximum(loop.shares.sum(axis=0), np.finfo(float).tiny)
    pairs: Array = loop.shares[:, None] * recorded
    return pairs


def _replayed(loop: Dynamics, closed_loop: bool, in_step: bool) -> Composition:
    """A state is the true setting and phase, and those of the recording.

    The phases of a model pass at random, but a tank fills alike each time. So while the plant and
    the recording have one setting, they take the regular share of their jumps together. A stop
    in the recording gives it away, and so does one in a plant that does not follow the recording.

    An actuator that the loop does not switch has a rhythm of its own, which the loop's state does
    not show. It is either `in_step` with the recording throughout, until a stop, or never.
    """
    shape = (loop.settings, 1 if closed_loop else loop.size, loop.settings, loop.size)
    built = Builder(loop, np.broadcast_to(loop.symbols[:, None, None, :], shape))
    true, recorded, phase = np.indices((loop.settings, loop.settings, loop.size))
    start = true, 0 if closed_loop else phase, recorded, phase
    built.begin(loop.symbols[true, phase], start, _recordings(loop))

    setting, phase, after, next_phase, rate = jumps_of(loop.rates)
    is_free = (setting ^ after) & ~loop.controlled != 0
    regularity = loop.regularity * np.where(is_free, in_step, 1)
    if closed_loop:
        # Where the recorded value made the controller switch, it does so again. Other actuators go
        # their own way.
        other, switched = np.arange(loop.settings), (setting ^ after) & loop.controlled
        together = rate * regularity * (other == setting)
        following = other & ~switched | after & switched
        built.jump((other, 0, setting, phase), (after, 0, after, next_phase), together)
        built.jump((other, 0, setting, phase), (following, 0, after, next_phase), rate - together)
        built.jump(
            (setting, 0, other, phase), (after, 0, other, phase), (rate - together) * is_free
        )
        # After a stop the first actuator is off, whatever it was in the recording.
        lost_step = 1 if in_step else loop.share_on(0)
        return built.finish(betrayal=(1 + lost_step) * loop.stop_rate)

    other, place = np.indices(loop.time.shape).reshape(2, -1)
    next_place = (place + next_phase - phase).clip(0, loop.size - 1)
    alike = loop.rates[other, place, after, next_place] * (other == setting)
    together = regularity * np.minimum(rate, alike) * (next_place - place == next_phase - phase)
    built.jump((setting, phase, other, place), (after, next_phase, after, next_place), together)
    built.jump((setting, phase, other, place), (after, next_phase, other, place), rate - together)
    built.jump((other, place, setting, phase), (other, place, after, next_phase), rate - together)
    return built.finish(betrayal=2 * loop.stop_rate)
