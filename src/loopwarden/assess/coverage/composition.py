"""Builds the chain of a loop under attack, with the symbol that each of its states shows."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from loopwarden.base.arrays import Array
from loopwarden.detectors.observer.dynamics import Dynamics
from loopwarden.markov.chains import Chain

Place = tuple[Array | int, ...]  # An index for each part of a state.


class Composition(NamedTuple):
    """A loop and an attack on it as one chain, with the symbol that each state shows."""

    chain: Chain
    symbols: Array
    exposed: Array  # The part of `chain.start` that begins with an impossible label.
    betrayal: float  # The rate of alarms from a cause outside the chain.

    def weighted(self, share: float) -> "Composition":
        chain = Chain(self.chain.rates, share * self.chain.start)
        return self._replace(chain=chain, exposed=share * self.exposed)


class Builder:
    """Gathers jumps on a grid of states. All indices and rates broadcast against each other."""

    def __init__(self, loop: Dynamics, symbols: Array) -> None:
        self._orders, self._symbols, self._stages = loop.orders, symbols, loop.phases
        self._start, self._exposed = np.zeros((2, *symbols.shape))
        self._jumps: list[list[Array]] = []

    def begin(self, shown_before: Array, place: Place, share: Array) -> None:
        *indices, share, before = np.broadcast_arrays(*place, share, shown_before)
        at = tuple(indices)
        np.add.at(self._start, at, share)
        np.add.at(self._exposed, at, share * ~self._orders[before, self._symbols[at]])

    def jump(self, source: Place, target: Place, rate: Array, ends_rest: Array | int = 0) -> None:
        """`ends_rest` marks the loop's own jumps out of a state in which it rests."""
        ends = (
            np.ravel_multi_index(place, self._symbols.shape, "clip") for place in (source, target)
        )
        self._jumps.append([each.ravel() for each in np.broadcast_arrays(*ends, rate, ends_rest)])

    def finish(self, midway: bool = False, betrayal: float = 0.0) -> Composition:
        """Each rest is cut into stages. An attack that begins `midway` finds it in any of them."""
        source, target, rate, ends_rest = map(np.concatenate, zip(*self._jumps, strict=True))
        size, stages = self._symbols.size, self._stages if ends_rest.any() else 1
        pace = np.bincount(source, rate * ends_rest, size)
        rests, stage = pace > 0, np.arange(stages)[:, None]
        parts: list[tuple[Array | int, ...]] = [
            (stage, source, stage * rests[target], target, rate * (1 - ends_rest)),
            (stage[:-1], np.arange(size), stage[1:], np.arange(size), stages * pace),
            (stages - 1, source, 0, target, stages * rate * ends_rest),
        ]
        stage_before, source, stage_after, target, rate = np.hstack(
            [np.reshape(np.broadcast_arrays(*part), (len(part), -1)) for part in parts]
        )
        ends = np.array([stage_before * size + source, stage_after * size + target], int)
        moves = (ends[0] != ends[1]) & (rate > 0) & ((stage_before == 0) | rests[ends[0] % size])
        rates = coo_array((rate[moves], tuple(ends[:, moves])), (stages * size,) * 2).tocsr()
        found = np.where(rests & midway, 1 / stages, stage == 0)
        return Composition(
            Chain(rates, (found * self._start.ravel()).ravel()),
            np.tile(self._symbols.ravel(), stages),
            (found * self._exposed.ravel()).ravel(),
            betrayal,
        )


def jumps_of(rates: Array) -> tuple[Array, ...]:
    """Columns: setting, phase, next setting, next phase and rate."""
    places = np.nonzero(rates)
    return tuple(column[:, None] for column in (*places, rates[places]))


def switchings_of(loop: Dynamics, bit: int) -> tuple[Array, ...]:
    """As `jumps_of`, with how often in a window the actuator switches by each."""
    setting, phase, after, next_phase, flow = jumps_of(loop.flows)
    return setting, phase, after, next_phase, flow * ((setting ^ after) >> bit & 1)
