"""Simulated stretches of a run, watched by the rule "alarm while the probability is at least P".

An attack may start once in 1e8 jumps, so no trial waits for one. It begins at the jump that it is
about, draws the history before that jump *backwards* from the time-reversed chain, lets the
estimator follow that history, and only then runs forwards.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.jit import kernel, stream_kernel
from loopwarden.markov.arrays import Floats, Indices, Mask
from loopwarden.markov.model import SILENT, JumpTable
from loopwarden.markov.simulation import NO_JUMP, draw_jump, draw_stay
from loopwarden.markov.timed.belief import (
    GRAINS_PER_TICK,
    Belief,
    Silence,
    believe,
    pass_silence,
    see_label,
    total_weight,
)
from loopwarden.markov.timed.wide import narrow, over, plus

# In a table of jumps back in time, the target that stands for the start of the run.
RUN_START = -1

# Where a crossing cannot be ruled out, the rule is checked every quarter of the silence so far.
STRIDE_GROWTH = 0.25
SHORTEST_STRIDE_TICKS = 0.05

# A crossing of the threshold is located to this share of the stride in which it lies.
CROSSING_RESOLUTION = 2.0**-12

# A probability that equals the threshold but for rounding counts as reaching it.
TIE = 1e-12

OUTCOME = np.dtype(
    [
        ("first_alarm", np.float64),  # Infinite if there was none.
        ("alarms_raised", np.int64),
        ("time_in_alarm", np.float64),
        ("duration", np.float64),
        ("jumps", np.int64),
    ]
)


class Monitor(NamedTuple):
    """The estimator and its rule, as arrays that kernels can run."""

    belief: Belief
    silence: Silence
    jumps: JumpTable
    watched: Mask
    threshold: float
    saved: np.ndarray
    """Work space for the weights."""


class History(NamedTuple):
    """How to draw what came before a trial."""

    backward: JumpTable
    """Out of each state, the jumps that lead into it, with their flows as rates."""
    start: Floats
    prior: Floats
    """What the estimator believes where the drawn history stops short of the start of the run."""
    length: int


class Ending(NamedTuple):
    """When a trial ends."""

    within: Mask
    """On leaving these states."""
    at_first_alarm: bool
    chance: float
    """With this probability at each jump."""
    most_jumps: int
    longest_stay: float
    """A state with no way out is watched for this long."""


@kernel
def run_trials(
    monitor: Monitor,
    history: History,
    ending: Ending,
    entries: Indices,
    random: np.random.Generator,
    outcomes: np.ndarray,
) -> None:
    """A trial for each of `entries`, which are rows of `history.backward`."""
    for trial in range(len(entries)):
        alarmed = _is_alarming(monitor, follow_history(monitor, history, entries[trial], random))
        state = history.backward.source[entries[trial]]
        _run_forward(monitor, ending, state, alarmed, random, outcomes[trial])


@kernel
def follow_history(
    monitor: Monitor, history: History, entry: int, random: np.random.Generator
) -> float:
    """Follow a random history and then the jump `entry`. Returns the probability before that jump.

    With the same random numbers, a shorter history is the end of a longer one.
    """
    backward, length = history.backward, 0
    path, stays = np.empty(history.length, np.int64), np.empty(history.length)
    while backward.target[entry] != RUN_START and length < history.length:
        path[length], stays[length] = (
            entry,
            draw_stay(monitor.jumps, backward.target[entry], random),
        )
        entry, length = draw_jump(backward, backward.target[entry], random), length + 1
    from_start = backward.target[entry] == RUN_START
    believe(monitor.belief, monitor.silence, history.start if from_start else history.prior)
    probability = 0.0
    for step in range(length - 1, -1, -1):
        pass_silence(monitor.belief, monitor.silence, stays[step])
        if step == 0:
            probability = _probability(monitor)
        _show(monitor, backward.label[path[step]])
    return probability


@kernel
def _run_forward(
    monitor: Monitor,
    ending: Ending,
    state: int,
    alarmed: bool,
    random: np.random.Generator,
    outcome: np.void,
) -> None:
    outcome["first_alarm"] = np.inf
    while outcome["jumps"] < ending.most_jumps:
        jump = draw_jump(monitor.jumps, state, random)
        stay = ending.longest_stay if jump == NO_JUMP else draw_stay(monitor.jumps, state, random)
        alarmed = _watch_stay(monitor, stay, alarmed, ending.at_first_alarm, outcome)
        if jump == NO_JUMP or (ending.at_first_alarm and alarmed):
            return
        state = monitor.jumps.target[jump]
        if not ending.within[state] or random.random() < ending.chance:
            return
        _show(monitor, monitor.jumps.label[jump])
        outcome["jumps"] += 1


@stream_kernel
def _watch_stay(
    monitor: Monitor, stay: float, alarmed: bool, until_alarm: bool, outcome: np.void
) -> bool:
    """Let a silence pass, noting each change of the alarm. Returns whether it is on at the end."""
    elapsed, probability = 0.0, _probability(monitor)
    while True:
        was_alarmed, alarmed = alarmed, _is_alarming(monitor, probability)
        if alarmed:
            outcome["first_alarm"] = min(outcome["first_alarm"], outcome["duration"])
            outcome["alarms_raised"] += not was_alarmed
        if elapsed >= stay or (until_alarm and alarmed):
            return alarmed
        _save(monitor)
        if elapsed == 0 and _passes_without_crossing(monitor, stay, probability):
            passed = stay
        else:
            # A probability changes by at most 1 in a tick.
            ticks = max(abs(probability - monitor.threshold), SHORTEST_STRIDE_TICKS)
            stride = max(ticks / monitor.silence.clock, STRIDE_GROWTH * elapsed)
            passed = _pass_until_crossing(monitor, min(stride, stay - elapsed), alarmed)
        probability = _probability(monitor)
        elapsed = stay if passed == stay - elapsed else elapsed + passed
        outcome["duration"] += passed
        outcome["time_in_alarm"] += passed * alarmed


@stream_kernel
def _passes_without_crossing(monitor: Monitor, stay: float, probability: float) -> bool:
    """Let `stay` pass. True if the alarm provably stayed as it was, which is the usual case.

    The side of the threshold that is losing gains weight only by silent jumps into it, and the
    total weight only falls. That bounds its probability at every moment of the stay.
    """
    alarmed, belief, tick = _is_alarming(monitor, probability), monitor.belief, monitor.silence.tick
    fastest_gain, any_losing = 0.0, False
    for position in range(belief.size[0]):
        state, gain = belief.possible[position], 0.0
        any_losing |= monitor.watched[state] != alarmed
        if monitor.watched[state] == alarmed:
            for entry in range(tick.starts[state], tick.starts[state + 1]):
                gain += tick.value[entry] * (monitor.watched[tick.column[entry]] != alarmed)
        fastest_gain = max(fastest_gain, gain * monitor.silence.clock)
    before = total_weight(belief)
    pass_silence(belief, monitor.silence, stay)
    survival = narrow(over(total_weight(belief), before)) * (1 - 1 / GRAINS_PER_TICK)
    losing, needed = probability, monitor.threshold
    if alarmed:
        losing, needed = 1 - losing, 1 - needed
    return not any_losing or losing + fastest_gain * stay < needed * survival


@stream_kernel
def _pass_until_crossing(monitor: Monitor, stride: float, alarmed: bool) -> float:
    """From the saved weights, let `stride` pass, or less if the alarm changes. Returns the time."""
    belief = monitor.belief
    early, late, tried = 0.0, stride, stride
    while True:
        for position in range(belief.size[0]):
            belief.weight[belief.possible[position]] = monitor.saved[position]
        pass_silence(belief, monitor.silence, tried)
        if _is_alarming(monitor, _probability(monitor)) == alarmed:
            early = tried
        else:
            late = tried
        is_located = late - early <= CROSSING_RESOLUTION * stride
        if is_located and tried == late:
            return late
        tried = late if is_located else (early + late) / 2


@stream_kernel
def _save(monitor: Monitor) -> None:
    for position in range(monitor.belief.size[0]):
        monitor.saved[position] = monitor.belief.weight[monitor.belief.possible[position]]


@stream_kernel
def _probability(monitor: Monitor) -> float:
    """Of the watched states. It is 1 only if they are certain, never by rounding."""
    belief, inside, outside = monitor.belief, 0j, 0j
    for position in range(belief.size[0]):
        state = belief.possible[position]
        if monitor.watched[state]:
            inside = plus(inside, belief.weight[state])
        else:
            outside = plus(outside, belief.weight[state])
    if outside.real == 0:
        return 1.0
    return min(narrow(over(inside, plus(inside, outside))), 1 - 2 * TIE)


@stream_kernel
def _is_alarming(monitor: Monitor, probability: float) -> bool:
    return probability >= monitor.threshold * (1 - TIE)


@stream_kernel
def _show(monitor: Monitor, label: int) -> None:
    if label != SILENT:
        see_label(monitor.belief, monitor.silence, monitor.jumps, label)
