"""State elimination without subtraction (Grassmann, Taksar and Heyman 1985).

To eliminate a state, send each jump into it straight on to where it would lead. What remains is the
chain watched only on the other states, which have the same occupation as before. Only positive
numbers are added, multiplied and divided, so rounding errors stay small relative to each result.

Sparse systems lose a batch of unconnected states in each round, dense ones a block at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from loopwarden.base.jit import kernel
from loopwarden.markov.arrays import Floats, Indices, Mask
from loopwarden.markov.chains.system import Rows, System, UnsolvableError

Solve = Callable[[Floats], Floats]

# Products that underflow lose about 1e-308. Dividing by less than this would make the loss matter.
SMALLEST_PIVOT = 1e-170

# Large enough for matrix products to run at full speed.
BLOCK = 128


@dataclass(frozen=True)
class Round:
    """What it takes to get from the occupation of the kept states to that of all."""

    kept: Indices
    eliminated: Indices
    total_rates: Floats
    into_eliminated: csr_array
    out_of_eliminated: csr_array


def solve_through(rounds: list[Round], solve_rest: Solve, inflow: Floats) -> Floats:
    """The occupation of a system that `rounds` reduce to one that `solve_rest` solves."""
    held_back = []
    for step in rounds:
        held_back.append(inflow[step.eliminated])
        inflow = inflow[step.kept] + (held_back[-1] / step.total_rates) @ step.out_of_eliminated
    occupation = solve_rest(inflow)
    for step in reversed(rounds):
        whole = np.empty(len(step.kept) + len(step.eliminated))
        whole[step.kept] = occupation
        arriving = held_back.pop() + occupation @ step.into_eliminated
        whole[step.eliminated] = arriving / step.total_rates
        occupation = whole
    return occupation


def growth_of_each(system: System) -> Floats:
    """How many jumps the elimination of each state would add at most (Markowitz's count)."""
    arriving = np.bincount(system.rates.indices, minlength=system.size)
    leaving = np.diff(system.rates.indptr)
    growth: Floats = arriving * leaving - arriving - leaving
    return growth


def unconnected(system: System, candidates: Mask) -> Mask:
    """Some of the candidates, with no jump between any two."""
    return _unconnected(Rows.of(system.rates), candidates)


def eliminate(system: System, chosen: Mask) -> tuple[Round, System]:
    """Eliminate the `chosen` states, which must be unconnected."""
    kept = np.flatnonzero(~chosen).astype(np.int32)
    eliminated = np.flatnonzero(chosen).astype(np.int32)
    new_number = np.empty(system.size, np.uint32)
    new_number[kept], new_number[eliminated] = np.arange(len(kept)), np.arange(len(eliminated))

    out_of = Rows.of(system.rates[eliminated])
    out_of = out_of._replace(column=new_number[out_of.column])
    out_of_eliminated = out_of.matrix(len(kept))
    total_rates = out_of_eliminated @ np.ones(len(kept)) + system.leak[eliminated]
    _check_pivots(total_rates)
    rates, into = _bypass(Rows.of(system.rates), chosen, new_number, out_of, total_rates)
    into_eliminated = into.matrix(len(eliminated))
    leak = system.leak[kept] + into_eliminated @ (system.leak[eliminated] / total_rates)
    return (
        Round(kept, eliminated, total_rates, into_eliminated, out_of_eliminated),
        System(rates.matrix(len(kept)), leak),
    )


class DenseElimination:
    """Eliminates every state of a system, in place in one square array."""

    def __init__(self, system: System) -> None:
        self._rates = rates = system.rates.toarray()
        self._blocks = [slice(first, first + BLOCK) for first in range(0, system.size, BLOCK)]
        self._times = []
        leak = system.leak.copy()
        for block in self._blocks:
            rest = slice(block.stop, None)
            leaving = leak[block] + rates[block, rest].sum(axis=1)
            times, pivots = fundamental_matrix(rates[block, block].copy(), leaving)
            _check_pivots(pivots)
            self._times.append(times)
            rates[block, rest] = times @ rates[block, rest]
            leak[rest] += rates[rest, block] @ (times @ leak[block])
            for rows in self._blocks[len(self._times) :]:
                rates[rows, rest] += rates[rows, block] @ rates[block, rest]

    def __call__(self, inflow: Floats) -> Floats:
        amounts = inflow.copy()
        for block in self._blocks:
            amounts[block.stop :] += amounts[block] @ self._rates[block, block.stop :]
        for block, times in zip(self._blocks[::-1], self._times[::-1], strict=True):
            returning = amounts[block.stop :] @ self._rates[block.stop :, block]
            amounts[block] = (amounts[block] + returning) @ times
        return amounts


@kernel
def fundamental_matrix(rates: Floats, leak: Floats) -> tuple[Floats, Floats]:
    """The time in each state from each start, and the pivots. Overwrites its arguments."""
    size = len(leak)
    times, pivots = np.eye(size), np.empty(size)
    for state in range(size):
        pivots[state] = rates[state, state + 1 :].sum() + leak[state]
        onward, spent = rates[state, state + 1 :], times[state, : state + 1]
        _scale(onward, 1 / pivots[state])
        _scale(spent, 1 / pivots[state])
        leak[state] /= pivots[state]
        for source in range(size):
            rate = rates[source, state]
            if source != state and rate > 0:
                _add_multiple(rates[source, state + 1 :], rate, onward)
                _add_multiple(times[source, : state + 1], rate, spent)
                leak[source] += rate * leak[state]
    return times, pivots


def _check_pivots(pivots: Floats) -> None:
    if not (pivots >= SMALLEST_PIVOT).all():
        raise UnsolvableError(
            "some states are left so rarely that 64-bit numbers cannot hold the probability; "
            "narrow the range of the rates or shorten long chains of unlikely jumps"
        )


@kernel
def _scale(values: Floats, factor: float) -> None:
    for index in range(len(values)):
        values[index] *= factor


@kernel
def _add_multiple(values: Floats, factor: float, others: Floats) -> None:
    for index in range(len(values)):
        values[index] += factor * others[index]


@kernel
def _unconnected(rates: Rows, candidates: Mask) -> Mask:
    chosen, free = np.zeros(len(candidates), np.bool_), candidates.copy()
    for state in range(len(candidates)):
        if not free[state]:
            continue
        jumps, leads_to_chosen = range(rates.starts[state], rates.starts[state + 1]), False
        for jump in jumps:
            leads_to_chosen |= chosen[rates.column[jump]]
        if not leads_to_chosen:
            chosen[state] = True
            for jump in jumps:
                free[rates.column[jump]] = False
    return chosen


@kernel
def _bypass(
    rates: Rows, chosen: Mask, new_number: Indices, out_of: Rows, total_rates: Floats
) -> tuple[Rows, Rows]:
    """The rates among the kept states once the chosen are gone, and those into the chosen."""
    kept, room = len(chosen) - len(total_rates), len(rates.column)
    for target in rates.column:
        if chosen[target]:
            room += out_of.starts[new_number[target] + 1] - out_of.starts[new_number[target]]
    new, into = _empty_rows(kept, room), _empty_rows(kept, len(rates.column))
    # One past the place where each column was last written, so that parallel jumps merge.
    written = np.zeros(kept, np.uint32)
    count = into_count = 0
    for state in range(len(chosen)):
        if chosen[state]:
            continue
        row, row_start = new_number[state], count
        for jump in range(rates.starts[state], rates.starts[state + 1]):
            target, rate = new_number[rates.column[jump]], rates.value[jump]
            if not chosen[rates.column[jump]]:
                count = _merge(new, written, row_start, count, target, rate)
                continue
            into.column[into_count], into.value[into_count] = target, rate
            into_count += 1
            share = rate / total_rates[target]
            for onward in range(out_of.starts[target], out_of.starts[target + 1]):
                column, value = out_of.column[onward], share * out_of.value[onward]
                if column != row:
                    count = _merge(new, written, row_start, count, column, value)
        new.starts[row + 1], into.starts[row + 1] = count, into_count
    return (
        Rows(new.starts, new.column[:count], new.value[:count]),
        Rows(into.starts, into.column[:into_count].copy(), into.value[:into_count].copy()),
    )


@kernel
def _empty_rows(rows: int, room: int) -> Rows:
    return Rows(np.zeros(rows + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))


@kernel
def _merge(
    rows: Rows, written: Indices, row_start: int, count: int, column: int, value: float
) -> int:
    is_new = written[column] <= row_start
    place = count if is_new else written[column] - 1
    rows.value[place] = value + (0.0 if is_new else rows.value[place])
    rows.column[place], written[column] = column, place + 1
    return count + 1 if is_new else count
