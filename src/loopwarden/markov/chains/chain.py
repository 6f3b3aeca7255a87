"""A continuous-time Markov chain: where it can go, where it spends its time, where it ends up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from loopwarden.base.jit import kernel
from loopwarden.markov.arrays import Floats, Indices, Mask, row_of_each, sums_by
from loopwarden.markov.chains.solver import Solver
from loopwarden.markov.chains.system import Rows, System


@dataclass(frozen=True)
class Chain:
    """The rates between states, and the distribution that the chain starts in."""

    rates: csr_array
    """The generator without its diagonal."""
    start: Floats

    @staticmethod
    def of_jumps(starts: Indices, target: Indices, rate: Floats, start: Floats) -> "Chain":
        """Parallel jumps add up, and a jump from a state to itself changes nothing."""
        moving_rate = np.where(row_of_each(starts) == target, 0.0, rate)
        rates = csr_array((moving_rate, target.copy(), starts.copy()), shape=(len(start),) * 2)
        rates.sum_duplicates()
        rates.eliminate_zeros()
        return Chain(rates, start)

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def component(self) -> Indices:
        """The number of each state's strongly connected component."""
        numbers: Indices = connected_components(self.rates, connection="strong")[1]
        return numbers

    @cached_property
    def recurrent(self) -> Mask:
        """The states of closed classes: components that are never left."""
        source = np.repeat(self.component, np.diff(self.rates.indptr))
        is_closed = np.ones(self.component.max() + 1, np.bool_)
        is_closed[source[source != self.component[self.rates.indices]]] = False
        return is_closed[self.component]

    def closed_within(self, states: Mask) -> Mask:
        """The states of those closed classes that lie wholly within `states`."""
        lies_within = np.ones(self.component.max() + 1, np.bool_)
        lies_within[self.component[~states]] = False
        return self.recurrent & lies_within[self.component]

    def reached(self, sources: Mask, through: Mask) -> Mask:
        """The sources, and all that they lead to by jumps out of states in `through`."""
        return _reached(Rows.of(self.rates), sources, through)

    def stay_in(self, states: Mask) -> "Stay":
        """A stay in `states`, which ends on leaving them or on entering a closed class."""
        return Stay(self, states & ~self.closed_within(states))

    @cached_property
    def long_run(self) -> Floats:
        """The limit of the state probabilities (equation 5), for any number of closed classes."""
        recurrent = np.flatnonzero(self.recurrent)
        _, first, closed_class = np.unique(
            self.component[recurrent], return_index=True, return_inverse=True
        )
        # Within a class, probabilities are in proportion to the time that is spent in each state
        # between two visits to any one of them.
        anchors = np.zeros(len(self))
        anchors[recurrent[first]] = 1.0
        between_visits = Stay(self, self.recurrent & (anchors == 0))
        times = (anchors + between_visits.occupation(anchors @ self.rates))[recurrent]

        class_probability: Floats = np.ones(1)
        if len(first) > 1:
            arriving = self.start + Stay(self, ~self.recurrent).occupation(self.start) @ self.rates
            class_probability = sums_by(closed_class, arriving[recurrent])
        probabilities = np.zeros(len(self))
        scale = class_probability / sums_by(closed_class, times)
        probabilities[recurrent] = times * scale[closed_class]
        return probabilities


class Stay:
    """The time that a chain spends in a set of states that it is sure to leave."""

    def __init__(self, chain: Chain, states: Mask) -> None:
        self.states = states
        self._numbers = np.flatnonzero(states)
        rows = chain.rates[self._numbers]
        self._solver = Solver(System(rows[:, self._numbers], rows @ (~states).astype(np.float64)))

    def occupation(self, entry: Floats) -> Floats:
        """The expected time in each state. Any part of `entry` outside the set is ignored."""
        times = np.zeros(len(entry))
        times[self._numbers] = self._solver.occupation(entry[self._numbers])
        return times


@kernel
def _reached(rates: Rows, sources: Mask, through: Mask) -> Mask:
    reached, waiting, count = sources.copy(), np.empty(len(sources), np.uint32), 0
    for state in range(len(sources)):
        waiting[count] = state
        count += sources[state]
    while count > 0:
        count -= 1
        state = waiting[count]
        if through[state]:
            for jump in range(rates.starts[state], rates.starts[state + 1]):
                if not reached[rates.column[jump]]:
                    reached[rates.column[jump]], waiting[count] = True, rates.column[jump]
                    count += 1
    return reached
