"""The probability of each state, given timed labels.

Write the generator as D0 + the sum of Dq over the labels q, where D0 has the silent rates and the
whole diagonal. A silence of length t maps the probabilities p to p exp(D0 t), and a label to p Dq.

Time is counted in ticks of a clock that is faster than any state. The whole grains of a silence
(a grain is a fraction of a tick) are looked up digit by digit in tables of exp(D0 t), and the rest
is a short series. So a silence of any length costs a few small products, with no subtraction.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.jit import stream_kernel
from loopwarden.markov.arrays import Floats, Indices, Mask
from loopwarden.markov.chains.system import Rows
from loopwarden.markov.model import JumpTable
from loopwarden.markov.timed.wide import Wide, Wides, over, plus, scaled, times, widen

GRAINS_PER_TICK = 256


class Silence(NamedTuple):
    """exp(D0 t), ready for any t."""

    clock: float
    """Ticks per unit of time."""
    tick: Rows
    """The probabilities of one tick: I + D0 / clock."""
    reach: Rows
    """For each state, itself and all that silent jumps lead to."""
    digit_bits: int
    tables: Wides
    """At [place, digit]: the entries, laid out as in `reach`, for that many grains."""


class Belief(NamedTuple):
    """The weights of the possible states are in proportion to their probabilities."""

    weight: Wides
    possible: Indices
    """The first `size[0]` are the states that fit the labels: the observer's estimate."""
    size: Indices
    # Work space. `incoming` and `is_found` are clear between calls.
    term: Wides
    incoming: Wides
    found: Indices
    is_found: Mask


def empty_belief(states: int) -> Belief:
    weight, term, incoming = np.zeros((3, states), np.complex128)
    possible, found = np.zeros((2, states), np.uint32)
    size, is_found = np.zeros(1, np.int32), np.zeros(states, np.bool_)
    return Belief(weight, possible, size, term, incoming, found, is_found)


@stream_kernel
def believe(belief: Belief, silence: Silence, probabilities: Floats) -> None:
    """Forget everything, and start from `probabilities`."""
    found = 0
    for state in range(len(probabilities)):
        if probabilities[state] > 0:
            belief.incoming[state] = widen(probabilities[state], 0.0)
            found = _find_reach(belief, silence.reach, state, found)
    _move_to_found(belief, found, widen(1.0, 0.0))


@stream_kernel
def see_label(belief: Belief, silence: Silence, jumps: JumpTable, label: int) -> bool:
    """Take in a label. If no possible state can show it, return False and change nothing."""
    found, total = 0, widen(0.0, 0.0)
    for position in range(belief.size[0]):
        state = belief.possible[position]
        for jump in range(jumps.starts[state], jumps.starts[state + 1]):
            if jumps.label[jump] == label and belief.weight[state].real > 0:
                target, flow = jumps.target[jump], scaled(belief.weight[state], jumps.rate[jump])
                belief.incoming[target] = plus(belief.incoming[target], flow)
                total = plus(total, flow)
                found = _find_reach(belief, silence.reach, target, found)
    if found > 0:
        _move_to_found(belief, found, total)
    return found > 0


@stream_kernel
def pass_silence(belief: Belief, silence: Silence, duration: float) -> None:
    """The weights of several states fall as the chance of the silence does, to within a grain."""
    if belief.size[0] == 1:
        return
    grains = duration * silence.clock * GRAINS_PER_TICK
    whole, place = int(grains), 0
    rest = (grains - whole) / GRAINS_PER_TICK
    while whole > 0:
        digit = whole & ((1 << silence.digit_bits) - 1)
        if digit > 0:
            _apply_table(belief, silence, place, digit)
        whole, place = whole >> silence.digit_bits, place + 1
    pass_ticks(belief, silence.tick, rest)


@stream_kernel
def pass_ticks(belief: Belief, tick: Rows, ticks: float) -> None:
    """Multiply by exp(tick * ticks), summing the series until a term changes no weight."""
    count, order, unsettled = belief.size[0], 1, ticks > 0
    for position in range(count):
        belief.term[belief.possible[position]] = belief.weight[belief.possible[position]]
    while unsettled:
        factor, unsettled = ticks / order, False
        for position in range(count):
            state = belief.possible[position]
            term = scaled(belief.term[state], factor)
            for entry in range(tick.starts[state], tick.starts[state + 1]):
                moved = complex(term.real * tick.value[entry], term.imag)
                belief.incoming[tick.column[entry]] = plus(
                    belief.incoming[tick.column[entry]], moved
                )
        for position in range(count):
            state = belief.possible[position]
            term = _take_incoming(belief, state)
            summed = plus(belief.weight[state], term)
            unsettled |= summed != belief.weight[state]
            belief.term[state], belief.weight[state] = term, summed
        order += 1


@stream_kernel
def total_weight(belief: Belief) -> Wide:
    total = widen(0.0, 0.0)
    for position in range(belief.size[0]):
        total = plus(total, belief.weight[belief.possible[position]])
    return total


@stream_kernel
def _apply_table(belief: Belief, silence: Silence, place: int, digit: int) -> None:
    reach = silence.reach
    for position in range(belief.size[0]):
        state = belief.possible[position]
        weight = belief.weight[state]
        if weight.real == 0:
            continue
        for entry in range(reach.starts[state], reach.starts[state + 1]):
            moved = times(weight, silence.tables[place, digit, entry])
            belief.incoming[reach.column[entry]] = plus(belief.incoming[reach.column[entry]], moved)
    for position in range(belief.size[0]):
        state = belief.possible[position]
        belief.weight[state] = _take_incoming(belief, state)


@stream_kernel
def _take_incoming(belief: Belief, state: int) -> Wide:
    arrived, belief.incoming[state] = belief.incoming[state], 0
    return widen(arrived.real, arrived.imag)


@stream_kernel
def _find_reach(belief: Belief, reach: Rows, state: int, found: int) -> int:
    for entry in range(reach.starts[state], reach.starts[state + 1]):
        if not belief.is_found[reach.column[entry]]:
            belief.is_found[reach.column[entry]], belief.found[found] = True, reach.column[entry]
            found += 1
    return found


@stream_kernel
def _move_to_found(belief: Belief, found: int, total: Wide) -> None:
    for position in range(found):
        state = belief.possible[position] = belief.found[position]
        belief.weight[state] = over(belief.incoming[state], total)
        belief.incoming[state], belief.is_found[state] = 0, False
    belief.size[0] = found
