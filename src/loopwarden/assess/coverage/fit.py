"""Says in which ways a loop's model fails to fit data that it was not learned from."""

import numpy as np

from loopwarden.assess.coverage.recording import Recording
from loopwarden.base.arrays import NONE
from loopwarden.detectors.observer.dynamics import Dynamics
from loopwarden.detectors.observer.loops import CELLS_PER_BAND, SYMBOLS, tags_of
from loopwarden.detectors.observer.tracking import LoopReader, Tracker

MOST_DISAGREEMENT = 0.15  # Between a verified probability and the observer's trials.
_MOST_MISPLACED, _MOST_IMPOSSIBLE = 0.25, 0.01
_LEAST_CYCLES = 5  # In fewer, shares of time are a matter of chance.


def misfits(loop: Dynamics, recording: Recording) -> list[str]:
    loops = np.array([loop.loop])
    tags = tags_of(loops)
    block = recording.block(recording.cells_of(tags))
    values, _ = LoopReader(recording.plant.only(tags), np.arange(len(tags))).read(block)
    (states,) = Tracker(loops, tags).follow(values)
    is_known = (states != NONE) & recording.is_unbroken
    if np.count_nonzero(is_known) < _LEAST_CYCLES * loop.cycle:
        return []

    symbols, found = states // CELLS_PER_BAND, []
    seen = np.bincount(symbols[is_known], minlength=SYMBOLS) / np.count_nonzero(is_known)
    expected = np.bincount(loop.symbols.ravel(), loop.chain.long_run, SYMBOLS)
    if (misplaced := np.abs(seen - expected).sum() / 2) > _MOST_MISPLACED:
        found.append(f"the loop spends {misplaced:.0%} of its time in other states than the model")
    steps = np.flatnonzero(is_known[:-1] & is_known[1:])
    impossible = np.count_nonzero(~loop.orders[symbols[steps], symbols[steps + 1]])
    if impossible > _MOST_IMPOSSIBLE * len(steps):
        found.append(f"the model rules out {impossible / len(steps):.0%} of the loop's steps")
    return found
