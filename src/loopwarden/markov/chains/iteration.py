"""Gauss-Seidel sweeps with aggregation, for systems too large to eliminate quickly.

Sweeps settle the proportions within a group of states that exchange probability often, and would
take for ever to settle those between groups. So the groups are solved exactly, as a small system of
their own, between sweeps. No answer leaves here without a certificate.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from loopwarden.base.jit import kernel
from loopwarden.markov.arrays import Floats, Indices, row_of_each, sums_by
from loopwarden.markov.chains.certificate import relative_error_bound
from loopwarden.markov.chains.elimination import fundamental_matrix
from loopwarden.markov.chains.system import Rows, System

# Figures are promised to 1e-9, and each comes from up to three solves in a row.
TOLERANCE = 1e-10

# The bound counts every state's rounding as if all erred the same way, so it has this floor.
ROUNDING_PER_STATE = 4e-15

SWEEPS_PER_CYCLE = 3
MAX_CYCLES = 1_000

# Give up when the change has not halved in this many cycles.
PATIENCE = 30

# Solving the groups should cost no more than a sweep does.
MAX_GROUPS = 128


class Iteration:
    """Solves one system by sweeps, and corrects it by groups of states."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._dwell = 1 / system.total_rates()
        self._arrivals = Rows.of(system.rates.tocsc())
        self._group = _groups(system)
        self._groups = int(self._group.max()) + 1

        # Row g * groups + h holds the rate from each state of group g to group h, and from the
        # diagonal, which has no other use, to the outside.
        source = row_of_each(system.rates.indptr)
        source_group, target_group = self._group[source], self._group[system.rates.indices]
        crossing, leaking = np.flatnonzero(source_group != target_group), system.leak.nonzero()[0]
        pairs = source_group[crossing] * self._groups + target_group[crossing]
        self._between_groups = csr_array(
            (
                np.concatenate([system.rates.data[crossing], system.leak[leaking]]),
                (
                    np.concatenate([pairs, self._group[leaking] * (self._groups + 1)]),
                    np.concatenate([source[crossing], leaking]),
                ),
            ),
            shape=(self._groups**2, system.size),
        )

    def solve(self, inflow: Floats) -> Floats | None:
        """The occupation, or None if it cannot be certified."""
        occupation = np.zeros(self._system.size)
        # Damping halves the speed, but stops sweeps from chasing each other round a cycle.
        for damped in (False, True):
            if self._settles(inflow, occupation, damped):
                return occupation
        return None

    def _settles(self, inflow: Floats, occupation: Floats, damped: bool) -> bool:
        tolerance = max(TOLERANCE, ROUNDING_PER_STATE * self._system.size)
        group_inflow = sums_by(self._group, inflow, self._groups)
        worth_a_proof, best_change, best_cycle = tolerance / 4, np.inf, 0
        for cycle in range(MAX_CYCLES):
            before = occupation.copy() if damped else None
            change = _sweeps(self._arrivals, self._dwell, inflow, occupation, SWEEPS_PER_CYCLE)
            if change < best_change / 2:
                best_change, best_cycle = change, cycle
            stalled = cycle - best_cycle > PATIENCE
            if change <= worth_a_proof or stalled:
                certified = relative_error_bound(self._system, inflow, occupation) <= tolerance
                if certified or stalled:
                    return certified
                worth_a_proof = change / 2
            if before is not None:
                occupation[:] = (occupation + before) / 2
            occupation *= self._corrections(occupation, group_inflow)[self._group]
        return False

    def _corrections(self, occupation: Floats, group_inflow: Floats) -> Floats:
        """The factor for each group that brings the flows between the groups into balance."""
        flows = (self._between_groups @ occupation).reshape(self._groups, self._groups)
        leak = flows.diagonal().copy()
        leak[flows.sum(axis=1) == 0] = 1.0  # Nothing has reached these groups.
        factors = group_inflow @ fundamental_matrix(flows, leak)[0]
        return np.where(np.isfinite(factors) & (factors > 0), factors, 1.0)


def _groups(system: System) -> Indices:
    """Join each state to its likeliest successor, then each group likewise until few are left."""
    group: Indices = np.arange(system.size)
    rates, leak = system
    while True:
        size = len(leak)
        successor = _likeliest_successors(Rows.of(rates), leak)
        # States that most likely leave are joined through one extra node.
        starts = np.append(np.arange(size + 1), size)
        links = csr_array((np.ones(size), successor, starts), shape=(size + 1, size + 1))
        _, joined = connected_components(links, connection="weak")
        count, joined = joined[:size].max() + 1, joined[:size]
        group = joined[group]
        if count <= MAX_GROUPS:
            return group
        jumps = rates.tocoo()
        source, target = joined[jumps.row], joined[jumps.col]
        crossing = source != target
        rates = csr_array(
            (jumps.data[crossing], (source[crossing], target[crossing])), shape=(count, count)
        )
        leak = sums_by(joined, leak, count)


@kernel
def _likeliest_successors(rates: Rows, leak: Floats) -> Indices:
    successor = np.full(len(leak), len(leak), np.int32)
    for state in range(len(leak)):
        fastest = leak[state]
        for jump in range(rates.starts[state], rates.starts[state + 1]):
            if rates.value[jump] > fastest:
                fastest, successor[state] = rates.value[jump], rates.column[jump]
    return successor


@kernel
def _sweeps(arrivals: Rows, dwell: Floats, inflow: Floats, occupation: Floats, count: int) -> float:
    """Balance each state in turn, `count` times. Returns the last sweep's total relative change."""
    change = 0.0
    for sweep in range(count):
        for state in range(len(occupation)):
            arriving = inflow[state]
            for jump in range(arrivals.starts[state], arrivals.starts[state + 1]):
                arriving += arrivals.value[jump] * occupation[arrivals.column[jump]]
            balanced = arriving * dwell[state]
            if sweep == count - 1 and balanced > 0:
                change += abs(balanced - occupation[state]) / balanced
            occupation[state] = balanced
    return change
