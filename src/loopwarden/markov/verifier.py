"""The probabilistic verifier (Lefebvre et al., algorithm 1): a plant in step with an observer."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loopwarden.base.jit import kernel
from loopwarden.markov.arrays import Floats, Indices, Mask, row_of_each
from loopwarden.markov.chains import Chain
from loopwarden.markov.model import SILENT, JumpTable, Model
from loopwarden.markov.observer import (
    JUMPS_PER_STATE,
    MAX_STATES,
    NO_ESTIMATE,
    Moves,
    Observer,
    TooLargeError,
    follow,
    observe,
)


class Regions(NamedTuple):
    """The paper's sets of verifier states for a set A of plant states (equation 6)."""

    inside: Mask
    """E(A): the plant is in A."""
    detected: Mask
    """F(A): the observer is certain of it."""

    @property
    def hidden(self) -> Mask:
        """H(A): the plant is in A, and the observer is not certain of it."""
        return self.inside & ~self.detected


@dataclass(frozen=True)
class Verifier:
    """A Markov chain whose state `s` is the pair (`plant_state[s]`, `estimate[s]`).

    States are numbered breadth first. Jumps are kept apart here, and added up in `chain`.
    """

    observer: Observer
    plant_state: Indices
    estimate: Indices
    jump_starts: Indices
    jump_target: Indices
    plant_jump: Indices
    """For each jump, the jump of the model that it copies."""

    @property
    def model(self) -> Model:
        return self.observer.model

    def __len__(self) -> int:
        return len(self.plant_state)

    @cached_property
    def jump_source(self) -> Indices:
        return row_of_each(self.jump_starts)

    @cached_property
    def chain(self) -> Chain:
        start = np.zeros(len(self))
        initial = len(self.model.initial)
        start[:initial] = self.model.start[self.plant_state[:initial]]
        rates = self.model.table.rate[self.plant_jump]
        return Chain.of_jumps(self.jump_starts, self.jump_target, rates, start)

    def regions(self, states: Mask) -> Regions:
        return Regions(states[self.plant_state], self.observer.within(states)[self.estimate])

    def by_plant_state(self, probabilities: Floats) -> dict[str, float]:
        """Probabilities of verifier states summed to those of plant states (proposition 1)."""
        totals = np.bincount(self.plant_state, probabilities, len(self.model.states))
        return dict(zip(self.model.states, totals.tolist(), strict=True))


def build_verifier(model: Model, max_states: int = MAX_STATES) -> Verifier:
    every_jump = np.ones(len(model.jumps), np.bool_)
    return product(observe(model, max_states), every_jump, ~every_jump, max_states)


def product(observer: Observer, allowed: Mask, final: Mask, max_states: int) -> Verifier:
    """The plant, making only the `allowed` jumps, in step with an observer of some of its runs.

    A `final` jump, or a label that the observer cannot explain, leads to a pair with `NO_ESTIMATE`
    and no way out.
    """
    model = observer.model
    start = np.flatnonzero(model.start).astype(np.int32)
    complete, *arrays = _pairs(model.table, allowed, final, observer.moves, start, max_states)
    if not complete:
        raise TooLargeError(max_states)
    return Verifier(observer, *arrays)


@kernel
def _pairs(
    jumps: JumpTable, allowed: Mask, final: Mask, moves: Moves, start: Indices, max_states: int
) -> tuple[bool, Indices, Indices, Indices, Indices, Indices]:
    plant_states, max_jumps = len(jumps.starts) - 1, max_states * JUMPS_PER_STATE
    # The limits are checked once for each state, so leave room for one state's jumps beyond them.
    spare = len(jumps.target) + plant_states + 1
    plant_state = np.empty(max_states + spare, np.int32)
    estimate = np.empty(max_states + spare, np.int32)
    jump_starts = np.empty(max_states + spare, np.int32)
    jump_target = np.empty(max_jumps + spare, np.int32)
    plant_jump = np.empty(max_jumps + spare, np.int32)

    numbers = {}
    for pair in range(len(start)):
        plant_state[pair], estimate[pair] = start[pair], 0
        numbers[np.int64(start[pair])] = pair
    pair, pairs, jump_count, jump_starts[0] = 0, len(start), 0, 0

    while pair < pairs <= max_states and jump_count <= max_jumps:
        for jump in range(jumps.starts[plant_state[pair]], jumps.starts[plant_state[pair] + 1]):
            if not allowed[jump] or estimate[pair] == NO_ESTIMATE:
                continue
            label, following = jumps.label[jump], np.int64(estimate[pair])
            if final[jump]:
                following = np.int64(NO_ESTIMATE)
            elif label != SILENT:
                following = np.int64(follow(moves, estimate[pair], label))
            found = numbers.setdefault(following * plant_states + jumps.target[jump], pairs)
            if found == pairs:
                plant_state[pairs], estimate[pairs] = jumps.target[jump], following
                pairs += 1
            jump_target[jump_count], plant_jump[jump_count] = found, jump
            jump_count += 1
        pair += 1
        jump_starts[pair] = jump_count

    return (
        pair == pairs,
        plant_state[:pair].copy(),
        estimate[:pair].copy(),
        jump_starts[: pair + 1].copy(),
        jump_target[:jump_count].copy(),
        plant_jump[:jump_count].copy(),
    )
