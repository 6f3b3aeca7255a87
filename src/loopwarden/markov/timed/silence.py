"""Builds the tables of exp(D0 t) that `belief` looks up.

They are built with one extra state, "a label was seen". Each row then sums to 1, and scaling it
back to 1 after every product keeps rounding errors from doubling along with the time.
"""

import math

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from loopwarden.base.errors import InputError
from loopwarden.base.jit import kernel
from loopwarden.markov.chains.system import Rows
from loopwarden.markov.model import SILENT, Model
from loopwarden.markov.timed.belief import (
    GRAINS_PER_TICK,
    Belief,
    Silence,
    empty_belief,
    pass_ticks,
)
from loopwarden.markov.timed.wide import Wides, over, plus, times, widen

# Multiplications in one product of two tables: 400 states that all reach each other silently.
MAX_WORK = 64_000_000
MAX_ENTRIES = 1_000_000

# Digits are as wide as this much work for each place allows.
WORK_PER_PLACE = 250_000
MAX_DIGIT_BITS = 10

# The grains of a silence must fit a 64-bit integer.
MAX_TICKS = 2.0**62 / GRAINS_PER_TICK


class SilenceTables:
    """Makes tables for longer silences only when one comes."""

    def __init__(self, model: Model) -> None:
        jumps, self._seen = model.table, len(model.states)
        target = np.where(jumps.label == SILENT, jumps.target, self._seen)
        moving, size = target != jumps.source, self._seen + 1
        rates = csr_array(
            (jumps.rate[moving], (jumps.source[moving], target[moving])), (size, size)
        )
        totals = rates.sum(axis=1)
        self.clock = 1.01 * float(totals.max()) or 1.0
        self._tick = csr_array((rates + diags_array(self.clock - totals)) / self.clock)
        self._reach, work = _reach(rates)
        self._bits = min(max(int(math.log2(WORK_PER_PLACE / work)), 1), MAX_DIGIT_BITS)
        self._silence: Silence | None = None

    @property
    def longest(self) -> float:
        return MAX_TICKS / self.clock

    def covering(self, duration: float) -> Silence:
        grains = int(duration * self.clock * GRAINS_PER_TICK) + 1
        places = math.ceil(grains.bit_length() / self._bits)
        if self._silence is None or len(self._silence.tables) < places:
            self._silence = self._build(places)
        return self._silence

    def _build(self, places: int) -> Silence:
        tables = np.zeros((places, 1 << self._bits, self._reach.nnz), np.complex128)
        _fill(tables, Rows.of(self._tick), Rows.of(self._reach), empty_belief(self._seen + 1))
        tick, reach = (Rows.of(matrix[:-1, :-1]) for matrix in (self._tick, self._reach))
        tables = np.compress(self._reach.indices != self._seen, tables, axis=2)
        return Silence(self.clock, tick, reach, self._bits, tables)


def _reach(rates: csr_array) -> tuple[csr_array, int]:
    """Which states each can reach, and the work in a product of two matrices of that pattern."""
    reach, entries = csr_array(rates + eye_array(rates.shape[0])).astype(np.bool_), 0
    while True:
        work = int(np.diff(reach.indptr)[reach.indices].sum())
        if work > MAX_WORK or reach.nnz > MAX_ENTRIES:
            raise InputError(
                "silent jumps join too many states for a timed estimate; the limit is about "
                f"{MAX_WORK ** (1 / 3):.0f} that all reach each other, and {MAX_ENTRIES:,} pairs"
            )
        if reach.nnz == entries:
            reach.sort_indices()
            return reach.astype(np.float64), work
        reach, entries = reach @ reach, reach.nnz


@kernel
def _fill(tables: Wides, tick: Rows, reach: Rows, belief: Belief) -> None:
    for state in range(len(reach.starts) - 1):
        first, last = reach.starts[state], reach.starts[state + 1]
        belief.size[0] = last - first
        for entry in range(first, last):
            belief.possible[entry - first] = reach.column[entry]
            belief.weight[reach.column[entry]] = reach.column[entry] == state
        pass_ticks(belief, tick, 1 / GRAINS_PER_TICK)
        _store_row(belief.weight, reach, state, tables[0, 1])

    places, digits, _ = tables.shape
    row = np.zeros_like(belief.weight)
    for place in range(places):
        if place > 0:
            _multiply(tables[place - 1, -1], tables[place - 1, 1], reach, row, tables[place, 1])
        for digit in range(2, digits):
            half = digit // 2
            _multiply(
                tables[place, half], tables[place, digit - half], reach, row, tables[place, digit]
            )


@kernel
def _multiply(first: Wides, second: Wides, reach: Rows, row: Wides, product: Wides) -> None:
    for state in range(len(reach.starts) - 1):
        for entry in range(reach.starts[state], reach.starts[state + 1]):
            middle = reach.column[entry]
            for onward in range(reach.starts[middle], reach.starts[middle + 1]):
                target = reach.column[onward]
                row[target] = plus(row[target], times(first[entry], second[onward]))
        _store_row(row, reach, state, product)


@kernel
def _store_row(row: Wides, reach: Rows, state: int, table: Wides) -> None:
    """Move `row` into the table, scaled to a sum of 1."""
    entries, total = range(reach.starts[state], reach.starts[state + 1]), 0j
    for entry in entries:
        total = plus(total, row[reach.column[entry]])
    total = widen(total.real, total.imag)
    for entry in entries:
        table[entry], row[reach.column[entry]] = over(row[reach.column[entry]], total), 0
