"""Random runs of a model (Lefebvre et al., section 2.1)."""

from dataclasses import dataclass

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.base.jit import kernel, stream_kernel
from loopwarden.markov.arrays import Floats, Indices
from loopwarden.markov.events import Events
from loopwarden.markov.model import SILENT, JumpTable, Model

NO_JUMP = -1

# About a gigabyte.
MAX_JUMPS = 50_000_000


@dataclass(frozen=True)
class Trajectory:
    """The plant enters `states[k]` at `times[k]`, showing `labels[k]`. Row 0 is its start."""

    times: Floats
    states: Indices
    labels: Indices

    @property
    def events(self) -> Events:
        seen = self.labels != SILENT
        return Events(self.times[seen], self.labels[seen])


def simulate(model: Model, jumps: int, seed: int = 0) -> Trajectory:
    """A run of so many jumps, or fewer if it comes to a state with no way out."""
    model.require_rates("simulation")
    if not 0 <= jumps <= MAX_JUMPS:
        raise InputError(f"the number of jumps must be from 0 to {MAX_JUMPS:,}, not {jumps:,}")
    random = np.random.default_rng(seed)
    first_state = int(random.choice(len(model.states), p=model.start))
    return Trajectory(*_run(model.table, first_state, jumps, random))


@stream_kernel
def total_rate(jumps: JumpTable, state: int) -> float:
    total = 0.0
    for jump in range(jumps.starts[state], jumps.starts[state + 1]):
        total += jumps.rate[jump]
    return total


@stream_kernel
def draw_jump(jumps: JumpTable, state: int, random: np.random.Generator) -> int:
    """One of the jumps out of `state`, in proportion to their rates, or `NO_JUMP`."""
    remaining, drawn = random.random() * total_rate(jumps, state), NO_JUMP
    for jump in range(jumps.starts[state], jumps.starts[state + 1]):
        if remaining >= 0:
            drawn, remaining = jump, remaining - jumps.rate[jump]
    return drawn


@stream_kernel
def draw_stay(jumps: JumpTable, state: int, random: np.random.Generator) -> float:
    return random.standard_exponential() / total_rate(jumps, state)


@kernel
def _run(
    jumps: JumpTable, state: int, count: int, random: np.random.Generator
) -> tuple[Floats, Indices, Indices]:
    times = np.empty(count + 1)
    states, labels = np.empty(count + 1, np.int32), np.empty(count + 1, np.int32)
    times[0], states[0], labels[0], rows = 0.0, state, SILENT, 1
    while rows <= count:
        jump = draw_jump(jumps, state, random)
        if jump == NO_JUMP:
            break
        # Late in a long run a short stay could round to none, which no model can explain.
        arrival = times[rows - 1] + draw_stay(jumps, state, random)
        times[rows] = max(arrival, np.nextafter(times[rows - 1], np.inf))
        state = jumps.target[jump]
        states[rows], labels[rows] = state, jumps.label[jump]
        rows += 1
    return times[:rows], states[:rows], labels[:rows]
